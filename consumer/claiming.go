package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// A request is a claim on consecutive lanes of one store.
type request struct {
	transport.Claim
	source *source
	lanes  []*lane
	look   bool // it is made for priority's sake, with later lanes' tasks waiting
	wakes  bool // it is made while the worker rests
}

func (c *consumer) mayClaim() bool { return !c.stopping() && c.suspect == nil }

// requestClaims keeps one claim under way at a time, not counting those of
// stores that are away.
func (c *consumer) requestClaims(now time.Time) {
	for c.mayClaim() && !c.awaitsClaim(now) {
		r := c.plan(now)
		if r == nil {
			return
		}
		r.source.claimingAt = now
		r.source.claims <- r
	}
}

func (c *consumer) awaitsClaim(now time.Time) bool {
	return slices.ContainsFunc(c.sources, func(s *source) bool { return s.claiming() && !s.away(now) })
}

// mayAsk reports whether a store can be asked for messages. What was handed back
// must arrive first, or the claim would overtake it.
func (c *consumer) mayAsk(now time.Time, s *source) bool {
	return !s.claiming() && s.returning == 0 && !s.lagging() && c.alarm.reached(now, s.claimOutage.retryAt)
}

func (c *consumer) plan(now time.Time) *request {
	if front := c.front(); front != nil && c.idle() > 0 {
		if l := c.blocker(now, front); l != nil {
			return c.planLook(now, sharingClaim(c.lanes[l.rank:front.rank]))
		}
	}
	return c.planRefill(now)
}

// planLook claims as if the later lanes' tasks were not there.
func (c *consumer) planLook(now time.Time, lanes []*lane) *request {
	if !c.mayAsk(now, lanes[0].source) {
		return nil
	}
	r := c.newRequest(now, lanes, min(c.idle()+c.pace.prefetch(), c.allowance()), c.idle())
	r.look = true
	return r
}

func (c *consumer) planRefill(now time.Time) *request {
	ready := max(c.idle()-c.buffered, 0)
	count := c.appetite(ready)
	if count <= 0 {
		return nil
	}
	var lanes []*lane
	if !c.weighted {
		lanes = c.nextByPriority(now, ready)
	} else if l := c.nextByWeight(now, count); l != nil && l.worthAsking(now, ready) {
		lanes, count = c.lanes[l.rank:l.rank+1], min(count, l.credit)
	}
	if lanes == nil {
		return nil
	}
	s := lanes[0].source
	if !c.mayAsk(now, s) || s.keys.closed() && !c.alarm.reached(now, s.keys.until) {
		return nil
	}
	wakes := c.resting()
	if wakes && c.pace.trickles() {
		count = 1 // which a store finds soonest
	}
	r := c.newRequest(now, lanes, s.keys.fit(count), ready)
	r.wakes = wakes
	return r
}

// resting reports whether the worker has nothing to do, and has left nothing behind.
func (c *consumer) resting() bool {
	return c.busy == 0 && c.buffered == 0 && len(c.gathering) == 0 &&
		!slices.ContainsFunc(c.lanes, func(l *lane) bool { return l.supply == flowing })
}

// appetite is how many messages the worker would take now. Unless a runner is
// ready it waits until the buffer is half empty, which keeps claims large.
func (c *consumer) appetite(ready int) int {
	room := c.idle() + c.pace.prefetch() - c.buffered
	if ready == 0 && (room <= 0 || room < c.pace.target()/2 || c.bufferedBytes >= maxBytes) {
		return 0
	}
	return min(max(c.pace.messagesIn(room), c.toGather()), c.allowance()-c.singles)
}

func (c *consumer) newRequest(now time.Time, lanes []*lane, count, ready int) *request {
	r := &request{source: lanes[0].source}
	r.Bytes = max(maxBytes-c.bufferedBytes, 1)
	r.Count = c.pace.fit(count, r.Bytes)
	r.Ready = min(ready, r.Count)
	for _, l := range lanes {
		if !l.held(now) {
			l.news = false
			r.lanes, r.Queues = append(r.lanes, l), append(r.Queues, l.Queue)
		}
	}
	c.resume = lanes[len(lanes)-1].rank + 1
	return r
}

func (c *consumer) claim(ctx context.Context, r *request) {
	s := r.source
	claimed, err := s.lease.Claim(ctx, r.Claim)
	if ctx.Err() != nil {
		return // the end of the lease releases whatever it took
	}
	c.note(s.claimOutage, err)
	if err != nil {
		c.update(func(time.Time) { r.fail() })
		return
	}
	h := c.unpack(s, claimed.Deliveries)
	c.update(func(now time.Time) {
		c.learn(now, r, h, claimed.Again)
		for _, t := range h.tasks {
			c.accept(now, t)
		}
		c.handBackStale(now)
	})
	c.reportSuperseded(s, claimed.Superseded)
}

func (r *request) fail() {
	r.source.claimingAt = time.Time{}
	for _, l := range r.lanes {
		l.supply, l.credit = rumoured, 0
	}
}

// A haul is what one claim brought.
type haul struct {
	tasks          []*task
	perLane        []int // by rank
	bytes          int
	keyed, batched int
}

func (c *consumer) unpack(s *source, deliveries []*transport.Delivery) haul {
	h := haul{tasks: make([]*task, len(deliveries)), perLane: make([]int, len(c.lanes))}
	for i, d := range deliveries {
		t := newTask(s.lanes[d.Queue], d)
		if t.verdict == nil {
			t.batchSize, t.batchWait = c.bus.Batching(d.Type)
		}
		h.tasks[i] = t
		h.perLane[t.lane.rank]++
		h.bytes += t.bytes
		if d.Key != "" {
			h.keyed++
		}
		if t.batchSize > 0 {
			h.batched++
		}
	}
	return h
}

// learn takes from a claim's answer what the next claim needs to know.
func (c *consumer) learn(now time.Time, r *request, h haul, again time.Duration) {
	s := r.source
	took := now.Sub(s.claimingAt)
	s.claimingAt = time.Time{}
	c.answers++
	c.pace.claimed(took, len(h.tasks), h.bytes, r.wakes)
	c.lastGathered = h.batched

	full := len(h.tasks) >= r.Count || h.bytes >= r.Bytes
	r.updateSupply(h, full)
	if c.answeredAt = now; full || r.look {
		c.resume = 0
	}
	if r.look {
		c.looked(now, took)
	}
	if again > 0 {
		for _, l := range r.lanes {
			c.expectMore(l, now.Add(again))
		}
	}
	if len(h.tasks) > 0 {
		s.keys.claimed(now, h, full, c.pace.quick())
	}
}

func (r *request) updateSupply(h haul, full bool) {
	taken := 0
	for _, l := range r.lanes {
		got := h.perLane[l.rank]
		taken += got
		l.unlimited = l.unlimited || got > r.Ready
		if full && taken == len(h.tasks) {
			l.supply, l.credit = flowing, max(l.credit-got, 0)
			return // the claim did not reach the later lanes
		}
		// A limited queue gives only what can start at once, so it may have kept some back.
		keptBack := !l.unlimited && taken >= r.Ready && (got > 0 || l.supply != dry)
		l.supply, l.credit = dry, 0
		if l.news || keptBack {
			l.supply = rumoured
		}
	}
}
