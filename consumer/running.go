package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/messenger/messenger"
)

var errGoexit = errors.New("the handler ended its goroutine with runtime.Goexit")

// runners are the goroutines that call handlers, one for each unit of concurrency.
type runners struct {
	crew      sync.WaitGroup
	running   []*task // by runner; nil if it is free
	busy      int
	work      sync.Cond
	asleep    int
	waking    bool // one at a time, and that one wakes the next if there is more
	dismissed bool

	guards map[context.Context]func() bool // by tenure, how to stop watching it
}

func (r *runners) idle() int { return len(r.running) - r.busy }

// A report is what came of a task.
type report struct {
	outcomes []outcome
	took     time.Duration
}

// run is a runner's life. While the buffer lasts, it takes the lock once for
// each task and never sleeps.
func (c *consumer) run(slot int) {
	var (
		t    *task
		last report
	)
	defer func() {
		if t != nil && t.ended.CompareAndSwap(false, true) {
			c.conclude(t, slices.Repeat([]error{errGoexit}, len(t.envelopes)), &last)
			c.update(func(now time.Time) { c.finish(now, slot, &last) })
			c.crew.Go(func() { c.run(slot) })
		}
	}()
	for t = c.exchange(slot, nil); t != nil; t = c.exchange(slot, &last) {
		errs := c.handle(t, &last)
		if !t.ended.CompareAndSwap(false, true) {
			return // it was given up on, and is settled
		}
		c.conclude(t, errs, &last)
		c.checkMemory()
	}
}

// exchange takes the report of a runner's last task, and waits for its next.
// It returns nil when there will be no more.
func (c *consumer) exchange(slot int, last *report) *task {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if last != nil {
		c.finish(now, slot, last)
	}
	for !c.dismissed {
		t := c.start(now, slot)
		c.advance(now)
		c.remindWatch()
		if t != nil {
			return t
		}
		c.asleep++
		c.work.Wait()
		c.asleep--
		c.waking, now = false, time.Now()
	}
	return nil
}

func (c *consumer) wakeRunner(now time.Time) {
	if c.asleep > 0 && !c.waking && c.canStart(now) {
		c.waking = true
		c.work.Signal()
	}
}

func (c *consumer) canStart(now time.Time) bool {
	if front := c.front(); front != nil {
		return c.blocker(now, front) == nil
	}
	return c.suspectTask != nil && c.alone(now)
}

// start gives a runner the next task, if one may start.
func (c *consumer) start(now time.Time, slot int) *task {
	for c.canStart(now) {
		var t *task
		if front := c.front(); front != nil {
			t = c.pop(front)
		} else {
			t, c.suspectTask = c.suspectTask, nil
		}
		if t.tenureEnded() {
			c.handBack(now, t)
			continue
		}
		t.open(c.ctx)
		for _, d := range t.deliveries {
			c.guard(d.Tenure)
		}
		c.running[slot] = t
		c.busy++
		c.result.Received += len(t.envelopes)
		if !t.admitted {
			c.admit(now, t)
		}
		return t
	}
	return nil
}

func (c *consumer) handle(t *task, r *report) []error {
	for _, e := range t.envelopes {
		c.publish(&messenger.Event{Kind: messenger.MessageReceived, Transport: t.lane.Name, Envelope: e})
	}
	if r.took = 0; t.verdict != nil {
		return []error{t.verdict}
	}
	began := time.Now()
	errs := c.bus.ReceiveAll(t.ctx, t.envelopes)
	r.took = time.Since(began)
	return errs
}

// guard has a tenure's running tasks interrupted when it ends.
func (c *consumer) guard(tenure context.Context) {
	if tenure == nil || c.guards[tenure] != nil {
		return
	}
	c.guards[tenure] = context.AfterFunc(tenure, func() {
		c.update(func(now time.Time) {
			delete(c.guards, tenure)
			for _, t := range c.running {
				if t != nil && !t.ended.Load() && t.tenureEnded() {
					t.interrupt(now, errTenure)
				}
			}
		})
	})
}

// conclude decides what follows for each of a task's messages, and says so.
func (c *consumer) conclude(t *task, errs []error, r *report) {
	var interruption error
	if t.verdict == nil {
		interruption = context.Cause(t.ctx)
	}
	t.cancel(nil)
	r.outcomes = r.outcomes[:0]
	for i, e := range t.envelopes {
		r.outcomes = append(r.outcomes, decide(c.ending(t, e, errs[i], interruption)))
		c.publishOutcome(e, &r.outcomes[i], r.took)
	}
}

func (c *consumer) ending(t *task, e *messenger.Envelope, err, interruption error) ending {
	end := ending{envelope: e, err: err, interruption: interruption, failureQueue: t.lane.failureQueue, host: c.Worker.Host}
	if err != nil {
		end.at = time.Now()
	}
	return end
}

// finish frees a runner, and passes its task's outcomes on to be settled.
func (c *consumer) finish(now time.Time, slot int, r *report) {
	t := c.running[slot]
	c.running[slot] = nil
	c.busy--
	if t.verdict == nil {
		c.pace.finished(len(t.envelopes), r.took)
	}
	for i := range r.outcomes {
		o := &r.outcomes[i]
		c.enter(now, t.lane, o)
		c.tally(now, o.kind)
		if o.Hold > 0 {
			c.throttle(now, t.lane, o.Hold)
		}
	}
	clear(r.outcomes) // an idle runner must not keep a large body alive
}

func (c *consumer) dismissRunners() {
	c.mu.Lock()
	c.dismissed = true
	for _, stop := range c.guards {
		stop()
	}
	c.work.Broadcast()
	c.mu.Unlock()
	if !c.gaveUp {
		c.crew.Wait()
	}
}
