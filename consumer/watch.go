package consumer

import (
	"context"
	"time"
)

const (
	heartbeatInterval = time.Second
	// roundInterval is the longest that watch sleeps, for what it must poll.
	roundInterval = 250 * time.Millisecond
)

// A watch is what the goroutine that watches the clock keeps to itself.
type watch struct {
	pollAt, beatAt, timeLimit time.Time
	remeasured                *time.Time // the nextMeasure that owesMeasure last acted on

	stoppingAt   time.Time
	toldStopping bool
	toldDraining bool
	toldTrouble  string
}

// A round is what watch found with the lock held, to act on without it.
type round struct {
	stuck             []*task
	hopeless          []int
	trouble           string
	unsettled         int
	slowStop          Reason // set once, if a stop has to wait for handlers
	measure           bool
	draining, stopped bool
}

// watch does all that is due at a certain time, until the worker has stopped.
func (c *consumer) watch(ctx context.Context) {
	defer c.alarm.timer.Stop()
	var w watch
	if c.TimeLimit > 0 {
		w.timeLimit = time.Now().Add(c.TimeLimit)
	}
	interrupted, hurried, retired := ctx.Done(), c.Hurry, c.Retire
	for {
		select {
		case <-interrupted:
			interrupted = nil
			c.update(func(now time.Time) { c.stopWithin(now, Interrupted, c.Grace, patience) })
		case <-hurried:
			hurried = nil
			c.update(func(now time.Time) { c.stopWithin(now, Interrupted, 0, patience/2) })
		case <-retired:
			retired = nil
			c.update(func(now time.Time) { c.stop(now, Retired) })
		case <-c.alarm.timer.C:
		case <-c.bell:
		}
		r := c.makeRound(&w)
		for _, t := range r.stuck {
			c.reportStuck(t)
		}
		for _, slot := range r.hopeless {
			c.giveUp(slot)
		}
		if r.measure {
			c.measureMemory()
		}
		if r.slowStop != "" {
			c.Logger.Info("worker stopping; waiting for its running handlers", "reason", string(r.slowStop))
		}
		w.tell(c.Hooks, r)
		if r.stopped {
			c.reportUnsettled(r.unsettled)
			return
		}
	}
}

// remindWatch keeps watch up with a worker that is stopping, which it otherwise has no need to be.
func (c *consumer) remindWatch() {
	if c.stopping() {
		c.bell.ring()
	}
}

func (c *consumer) makeRound(w *watch) (r round) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.alarm.set(now.Add(roundInterval))

	if c.alarm.passed(now, w.timeLimit) {
		c.stop(now, TimeLimit)
	}
	c.poll(now, w)
	c.sealDueBatches(now)
	c.handBackStale(now)
	r.stuck = c.findStuck(now)
	c.endGrace(now)
	r.hopeless = c.findHopeless(now)
	c.advance(now)

	r.trouble, r.slowStop = c.trouble(), c.slowStop(now, w)
	r.measure = c.owesMeasure(now, w)
	r.draining = c.stopping() && c.busy > 0 && c.Concurrency > 1
	r.stopped, r.unsettled = c.stopped(now), c.unsettled()
	return r
}

// slowStop returns the reason for stopping, the first time that handlers are found to hold it up.
func (c *consumer) slowStop(now time.Time, w *watch) Reason {
	if !c.stopping() || c.busy == 0 || w.toldStopping {
		return ""
	}
	w.stoppingAt = earlier(w.stoppingAt, now)
	if w.toldStopping = now.Sub(w.stoppingAt) >= roundInterval; w.toldStopping {
		return c.result.Reason
	}
	return ""
}

// poll doubts the dry lanes: all of them after each sleep, and each when it was said to have more.
func (c *consumer) poll(now time.Time, w *watch) {
	polling := !now.Before(w.pollAt)
	if polling {
		w.pollAt = now.Add(c.Sleep)
	}
	c.alarm.by(w.pollAt)
	if polling && c.busy == 0 && !c.awaitsClaim(now) {
		c.pace.fade() // the next messages may be nothing like the last
	}
	for _, l := range c.lanes {
		if c.alarm.passed(now, l.againAt) {
			l.againAt = time.Time{}
			l.hearOfMore()
		} else if polling {
			l.supply = max(l.supply, rumoured)
		}
		if l.held(now) {
			c.alarm.by(l.heldUntil)
		}
	}
}

func (w *watch) tell(hooks Hooks, r round) {
	if now := time.Now(); hooks.Heartbeat != nil && !now.Before(w.beatAt) {
		w.beatAt = now.Add(heartbeatInterval)
		hooks.Heartbeat()
	}
	if hooks.Draining != nil && r.draining && !w.toldDraining {
		w.toldDraining = true
		hooks.Draining()
	}
	if hooks.Trouble != nil && r.trouble != w.toldTrouble {
		w.toldTrouble = r.trouble
		hooks.Trouble(r.trouble)
	}
}
