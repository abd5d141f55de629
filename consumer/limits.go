package consumer

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/messenger/messenger"
)

const (
	// measureInterval spares quick messages the cost of measuring memory after each.
	measureInterval = 5 * time.Millisecond
	// measureLag is how old the reading of [Options.Memory] may be.
	measureLag = time.Second
)

// allowance is how many more messages the limit lets the worker receive.
func (c *consumer) allowance() int {
	if c.Limit == 0 {
		return math.MaxInt
	}
	return c.Limit - c.admitted
}

// admit counts a message that is sure to run toward the limit.
func (c *consumer) admit(now time.Time, t *task) {
	t.admitted = true
	if c.admitted++; c.allowance() == 0 {
		c.stop(now, MessageLimit)
	}
}

func (c *consumer) tally(now time.Time, kind messenger.EventKind) {
	switch kind {
	case messenger.MessageHandled:
		c.result.Handled++
	case messenger.MessageFailed:
		if c.result.Failed++; c.result.Failed == c.FailureLimit {
			c.stop(now, FailureLimit)
		}
	}
}

func (c *consumer) checkMemory() {
	if c.MemoryLimit == 0 {
		return
	}
	if due := c.nextMeasure.Load(); due != nil && time.Until(*due) > 0 {
		return
	}
	c.nextMeasure.Store(new(time.Now().Add(measureInterval)))
	c.measureMemory()
}

// owesMeasure reports, once after each spell of work, that an idle worker should measure
// again. The check after its last message may have been skipped, or given an old reading.
func (c *consumer) owesMeasure(now time.Time, w *watch) bool {
	last := c.nextMeasure.Load()
	if last == w.remeasured || c.busy > 0 || now.Sub(*last) < measureLag {
		return false
	}
	w.remeasured = last
	return true
}

func (c *consumer) measureMemory() {
	if c.Memory() >= c.MemoryLimit {
		c.update(func(now time.Time) { c.stop(now, MemoryLimit) })
	}
}

// noticeQuiet starts the end of a worker that is to stop when empty.
func (c *consumer) noticeQuiet(now time.Time) {
	if !c.StopWhenEmpty || c.buffered > 0 || c.busy > 0 || !c.mayClaim() ||
		slices.ContainsFunc(c.lanes, func(l *lane) bool { return l.mayHaveMore(now) }) ||
		slices.ContainsFunc(c.sources, func(s *source) bool { return s.claiming() || s.unsettled > 0 }) {
		return
	}
	if len(c.gathering) > 0 {
		c.sealBatches(anyTask)
		c.wakeRunner(now)
	} else if c.askedAfter != c.answers {
		c.askedAfter = c.answers
		c.quiet.ring()
	}
}

// askIfDrained stops the worker if every store agrees, and it took nothing meanwhile.
func (c *consumer) askIfDrained(ctx context.Context, _ struct{}) {
	var before int
	c.update(func(time.Time) { before = c.result.Received })
	for _, s := range c.sources {
		if len(s.lanes) == 0 {
			continue
		}
		var drained bool
		c.persist(ctx, s.drainedOutage, func() (err error) {
			drained, err = s.lease.Drained(ctx)
			return err
		})
		if !drained {
			return
		}
	}
	c.update(func(now time.Time) {
		if c.result.Received == before && c.busy == 0 && c.buffered == 0 && len(c.gathering) == 0 && c.suspect == nil {
			c.stop(now, Empty)
		}
	})
}
