package consumer

import (
	"time"
)

// A Reason is why a worker stopped.
type Reason string

// The reasons.
const (
	MessageLimit  Reason = "message limit reached"
	FailureLimit  Reason = "failure limit reached"
	TimeLimit     Reason = "time limit reached"
	MemoryLimit   Reason = "memory limit reached"
	Empty         Reason = "nothing left to do"
	StopRequested Reason = "stop requested"
	Retired       Reason = "retired"
	Interrupted   Reason = "interrupted" // the context ended
	Stuck         Reason = "a handler ignored its context"
	Broken        Reason = "a store cannot be used" // Run's error says why
)

// patience is how long a handler may ignore its context, and how long the last
// settles may take after that.
const patience = 2 * time.Second

// shutdown is the state of a worker's end. The times are zero while it may
// take as long as it needs.
type shutdown struct {
	admitted int // messages that count toward the limit
	err      error

	interruptAt time.Time // handlers are cancelled
	giveUpAt    time.Time // those still running are settled without them
	quitAt      time.Time // settling is given up too

	gaveUp      bool
	abandonment string // why the process must exit, if it must
}

func (c *consumer) stopping() bool { return c.result.Reason != "" }

// stop claims and starts nothing more, except the batches already gathered.
func (c *consumer) stop(now time.Time, reason Reason) {
	if c.stopping() {
		return
	}
	c.result.Reason = reason
	c.sealBatches(anyTask)
	c.handBackAll(now, isSingle)
	c.handBackSuspect(now)
}

// stopWithin also bounds how long stopping may take.
func (c *consumer) stopWithin(now time.Time, reason Reason, grace, patience time.Duration) {
	c.stop(now, reason)
	c.interruptAt = earlier(c.interruptAt, now.Add(grace))
	c.giveUpAt = earlier(c.giveUpAt, now.Add(grace).Add(patience))
	c.quitAt = earlier(c.quitAt, now.Add(grace).Add(2*patience))
}

func (c *consumer) fail(now time.Time, err error) {
	if c.err == nil {
		c.err = err
	}
	c.stopWithin(now, Broken, c.Grace, patience)
}

func (c *consumer) endGrace(now time.Time) {
	if !c.alarm.passed(now, c.interruptAt) {
		return
	}
	c.handBackAll(now, anyTask)
	for _, t := range c.running {
		if t != nil {
			t.interrupt(now, errStopping)
		}
	}
}

func (c *consumer) unsettled() (n int) {
	for _, s := range c.sources {
		n += s.unsettled
	}
	return n
}

func (c *consumer) stopped(now time.Time) bool {
	tidy := c.buffered == 0 && c.unsettled() == 0 && !c.awaitsClaim(now)
	return c.stopping() && c.busy == 0 && (tidy || c.alarm.passed(now, c.quitAt))
}
