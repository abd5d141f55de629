package consumer

import (
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

// buffer is what has been claimed and has not started. Most of it waits in the lanes.
type buffer struct {
	buffered      int // tasks in the lanes
	singles       int // those that are not batches
	bufferedBytes int

	gathering    []*task // batches that have room for more
	lastGathered int     // messages that the last claim added to them

	// suspect is a message that may take the process down. It waits until the
	// worker holds nothing else, so that a crash is known to be its own, and
	// nothing is claimed until it is settled.
	suspect     *transport.Delivery
	suspectTask *task // nil once it has started
}

func (c *consumer) accept(now time.Time, t *task) {
	t.claimedAt = now
	switch {
	case !c.mayClaim() || t.lane.held(now):
		c.handBack(now, t)
	case t.verdict == nil && t.first().Crashes >= transport.SuspectCrashes:
		c.isolate(now, t)
	case t.batched():
		c.gather(now, t)
	default:
		c.push(t)
	}
}

func (c *consumer) push(t *task) {
	t.lane.tasks = append(t.lane.tasks, t)
	c.count(t, 1)
}

func (c *consumer) pop(l *lane) *task {
	t := l.tasks[0]
	l.tasks[0], l.tasks = nil, l.tasks[1:]
	c.count(t, -1)
	return t
}

func (c *consumer) count(t *task, sign int) {
	c.buffered += sign
	c.bufferedBytes += sign * t.bytes
	if !t.batched() {
		c.singles += sign
	}
}

// isolate makes way for a suspect. Only what was ahead of it still starts.
func (c *consumer) isolate(now time.Time, t *task) {
	t.batchSize = 0
	c.suspect, c.suspectTask = t.first(), t
	c.sealBatches(anyTask)
	for _, l := range c.lanes[t.lane.rank+1:] {
		c.handBackFrom(now, l, isSingle)
	}
	c.pace.startOver() // suspects come in crowds, and each would hand back a whole claim
}

// alone reports whether the suspect is all that the worker holds. Another store
// that is away is not waited for: its count of crashes is its own.
func (c *consumer) alone(now time.Time) bool {
	return c.busy == 0 && c.buffered == 0 && !slices.ContainsFunc(c.sources, func(s *source) bool {
		return (s.claiming() || s.unsettled > 0) && (s == c.suspectTask.lane.source || !s.away(now))
	})
}

func (c *consumer) handBackSuspect(now time.Time) {
	if c.suspectTask != nil {
		c.handBack(now, c.suspectTask)
		c.suspectTask = nil
	}
}

func anyTask(*task) bool    { return true }
func isSingle(t *task) bool { return !t.batched() }

// handBackStale frees messages that another worker could start sooner. A lane's
// all go together, and not during a claim, so that their order survives.
func (c *consumer) handBackStale(now time.Time) {
	for _, l := range c.lanes {
		oldest := slices.IndexFunc(l.tasks, isSingle)
		if oldest < 0 || l.source.claiming() && !l.source.away(now) || !c.alarm.reached(now, l.tasks[oldest].claimedAt.Add(maxIdle)) {
			continue
		}
		if c.idle() > 0 && c.front() == l {
			c.alarm.by(now.Add(maxIdle / 10)) // a runner is about to start it
			continue
		}
		c.handBackFrom(now, l, isSingle)
		c.pace.forget()
	}
}

func (c *consumer) handBackAll(now time.Time, chosen func(*task) bool) {
	for _, l := range c.lanes {
		c.handBackFrom(now, l, chosen)
	}
}

func (c *consumer) handBackFrom(now time.Time, l *lane, chosen func(*task) bool) {
	l.tasks = slices.DeleteFunc(l.tasks, func(t *task) bool {
		if !chosen(t) {
			return false
		}
		c.count(t, -1)
		c.handBack(now, t)
		return true
	})
}

func (c *consumer) handBack(now time.Time, t *task) {
	for _, d := range t.deliveries {
		c.enter(now, t.lane, &outcome{Settlement: transport.Settlement{Delivery: d, Action: transport.Release, Record: d.Record}})
	}
	if t.admitted {
		c.admitted -= len(t.deliveries)
	}
}

// throttle starts nothing more from a lane for a while, whether or not its store can hold it.
func (c *consumer) throttle(now time.Time, l *lane, hold time.Duration) {
	if until := now.Add(hold); until.After(l.heldUntil) {
		l.heldUntil = until
	}
	c.expectMore(l, l.heldUntil)
	c.sealBatches(func(t *task) bool { return t.lane == l })
	c.handBackFrom(now, l, anyTask)
	if c.suspectTask != nil && c.suspectTask.lane == l {
		c.handBackSuspect(now)
	}
}

// cancelMessage carries out an operator's cancel, wherever the message is.
func (c *consumer) cancelMessage(now time.Time, l *lane, id string) {
	holds := func(t *task) bool { return t != nil && t.lane == l && t.index(id) >= 0 }
	if i := slices.IndexFunc(c.running, holds); i >= 0 {
		c.running[i].interrupt(now, cancellation{id})
		return
	}
	if holds(c.suspectTask) {
		c.cancelWaiting(now, c.suspectTask, id)
		c.suspectTask = nil
	}
	c.sealBatches(holds)
	if i := slices.IndexFunc(l.tasks, holds); i >= 0 {
		t := l.tasks[i]
		if len(t.deliveries) == 1 {
			c.count(t, -1)
			l.tasks = slices.Delete(l.tasks, i, i+1)
		}
		c.cancelWaiting(now, t, id)
	}
}

func (c *consumer) cancelWaiting(now time.Time, t *task, id string) {
	i := t.index(id)
	d := t.deliveries[i]
	t.deliveries = slices.Delete(t.deliveries, i, i+1)
	if t.admitted {
		c.admitted--
	}
	c.enter(now, t.lane, &outcome{
		Settlement: transport.Settlement{Delivery: d, Action: transport.Cancel},
		afterwards: &messenger.Event{Kind: messenger.MessageCancelled, Transport: t.lane.Name, Envelope: t.lane.Open(d)},
	})
}
