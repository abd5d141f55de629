package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger"
)

// findStuck returns the tasks that have just been found to ignore their context.
// If the process may be ended, that begins here.
func (c *consumer) findStuck(now time.Time) (found []*task) {
	for _, t := range c.running {
		if t == nil {
			continue
		}
		if !t.stuck && t.ignores(now) != nil {
			t.stuck = true
			found = append(found, t)
		}
		switch {
		case !t.stuck || c.Hooks.Abandon == nil:
		case t.tenureEnded(): // another worker may be about to take its key
			c.stopWithin(now, Stuck, 0, patience/4)
		default:
			c.stopWithin(now, Stuck, c.Grace, patience)
		}
	}
	return found
}

// ignores returns what a task has ignored for too long, or nil. The worker's own
// stop is not among those, as the end of the grace sees to that.
func (t *task) ignores(now time.Time) error {
	if t.overdue(now.Add(-patience)) {
		return messenger.ErrTimeout
	}
	if cause := context.Cause(t.ctx); !t.interruptedAt.IsZero() && now.Sub(t.interruptedAt) >= patience && !errors.Is(cause, errStopping) {
		return cause
	}
	return nil
}

func (t *task) overdue(at time.Time) bool {
	return slices.ContainsFunc(t.envelopes, func(e *messenger.Envelope) bool {
		deadline, ok := e.Deadline()
		return ok && !at.Before(deadline)
	})
}

// findHopeless returns the slots of the tasks that are waited for no longer. The
// stuck ones go last of all, so that the process exits right after their settle.
func (c *consumer) findHopeless(now time.Time) (slots []int) {
	onlyStuck := c.Hooks.Abandon != nil && c.stopping() && c.unsettled() == 0 &&
		!slices.ContainsFunc(c.running, func(t *task) bool { return t != nil && !t.stuck })
	if !onlyStuck && !c.alarm.passed(now, c.giveUpAt) {
		return nil
	}
	for slot, t := range c.running {
		if t != nil && t.ended.CompareAndSwap(false, true) {
			slots = append(slots, slot)
			c.gaveUp = true
			c.interruptAt, c.quitAt = now, earlier(c.quitAt, now.Add(patience))
			c.handBackAll(now, anyTask)
		}
	}
	return slots
}

// giveUp settles a task whose handler is still running.
func (c *consumer) giveUp(slot int) {
	c.mu.Lock()
	t := c.running[slot]
	c.mu.Unlock()

	var r report
	interruption, overdue := context.Cause(t.ctx), t.overdue(time.Now())
	for _, running := range t.envelopes {
		e, err := running.Unfinished()
		if !overdue && interruption != nil {
			err = interruption
		}
		end := c.ending(t, e, err, interruption)
		o := decide(end)
		if e.Received.Tenure != nil {
			o.outlastProcess(end)
		}
		if t.stuck || e.Received.Tenure != nil {
			c.abandonment = fmt.Sprintf("the handler of %s %s did not return: %v", e.Received.Type, e.Received.ID, err)
		}
		c.publishOutcome(e, &o, 0)
		r.outcomes = append(r.outcomes, o)
	}
	c.update(func(now time.Time) { c.finish(now, slot, &r) })
}

func (c *consumer) abandonIfStuck() {
	if c.abandonment != "" && c.Hooks.Abandon != nil {
		c.Hooks.Abandon(c.abandonment)
	}
}
