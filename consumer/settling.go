package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

const (
	maxSettle = maxClaim
	// linger is how long a busy worker's settlements wait for company. A batch that
	// is nearly full waits up to twice as long, which saves a commit for its rest.
	linger = 4 * time.Millisecond
	// maxUnsettled is the backlog at which a worker stops claiming.
	maxUnsettled = 2 * maxSettle
)

// A ledger is the outcomes that a store has yet to accept.
type ledger struct {
	pending   []transport.Settlement
	pendingAt time.Time // when the first of them came
	spare     []transport.Settlement

	settles      chan settleRequest
	settlingAt   time.Time // zero unless a settle is under way
	settleOutage *outage

	unsettled      int // pending, under way, or waiting for a graveyard
	unsettledBytes int
	returning      int // those of them that are released
	afterwards     map[*transport.Delivery]*messenger.Event
}

type settleRequest struct {
	source      *source
	settlements []transport.Settlement
}

func newLedger(o *outage) ledger {
	return ledger{settles: make(chan settleRequest, 1), settleOutage: o, afterwards: map[*transport.Delivery]*messenger.Event{}}
}

func (g *ledger) lagging() bool {
	return g.settleOutage.err != nil || g.unsettled >= maxUnsettled || g.unsettledBytes >= maxBytes
}

func (g *ledger) count(s *transport.Settlement, sign int) {
	g.unsettled += sign
	g.unsettledBytes += sign * len(s.Delivery.Body)
	if s.Action == transport.Release {
		g.returning += sign
	}
}

func (g *ledger) add(now time.Time, s *transport.Settlement) {
	if len(g.pending) == 0 {
		g.pendingAt = now
	}
	g.pending = append(g.pending, *s)
}

// enter puts an outcome on its way to the store.
func (c *consumer) enter(now time.Time, l *lane, o *outcome) {
	s := l.source
	s.count(&o.Settlement, 1)
	if o.afterwards != nil {
		s.afterwards[o.Delivery] = o.afterwards
	}
	if o.Action == transport.Dead && l.graveyard != nil {
		l.graveyard.add(s, o.Settlement)
		return
	}
	s.add(now, &o.Settlement)
}

func (c *consumer) requestSettles(now time.Time) {
	for _, s := range c.sources {
		if len(s.pending) == 0 || !s.settlingAt.IsZero() || c.lingers(now, s) {
			continue
		}
		n := min(len(s.pending), maxSettle)
		s.settlingAt = now
		s.settles <- settleRequest{s, s.pending[:n]}
		s.pending, s.spare = append(s.spare, s.pending[n:]...), nil
	}
}

// lingers reports whether more settlements are about to join the pending ones,
// and nothing waits for those.
func (c *consumer) lingers(now time.Time, s *source) bool {
	moreToCome := c.buffered > 0 || c.busy > 0 && c.pace.quick()
	pressing := len(s.pending) >= maxSettle || s.returning > 0 || s.lagging()
	wait := linger + linger*time.Duration(len(s.pending))/maxSettle
	return moreToCome && !pressing && !c.alarm.reached(now, s.pendingAt.Add(wait))
}

func (c *consumer) settle(ctx context.Context, r settleRequest) {
	s := r.source
	var (
		settled transport.Settled
		tries   int
	)
	answered := c.persist(ctx, s.settleOutage, func() (err error) {
		tries++
		settled, err = s.lease.Settle(ctx, r.settlements)
		return err
	})
	var events []*messenger.Event
	c.update(func(now time.Time) { events = c.strike(now, r) })
	if !answered {
		return
	}
	for _, event := range events {
		if !slices.Contains(settled.Refused, event.Envelope.Received.Delivery) {
			c.publish(event)
		}
	}
	c.reportRefused(s, settled.Refused, tries > 1)
	c.reportSuperseded(s, settled.Superseded)
}

// strike takes a batch off the ledger, and returns the events that waited for that.
func (c *consumer) strike(now time.Time, r settleRequest) (events []*messenger.Event) {
	s := r.source
	for i := range r.settlements {
		settlement := &r.settlements[i]
		s.count(settlement, -1)
		c.settled(now, s, settlement)
		if event := s.afterwards[settlement.Delivery]; event != nil {
			events = append(events, event)
			delete(s.afterwards, settlement.Delivery)
		}
	}
	clear(r.settlements[:cap(r.settlements)])
	s.settlingAt, s.spare = time.Time{}, r.settlements[:0]
	c.answers++
	return events
}

// settled notes what a settlement may have made claimable.
func (c *consumer) settled(now time.Time, s *source, settlement *transport.Settlement) {
	d := settlement.Delivery
	if d == c.suspect {
		c.suspect = nil
	}
	if d.Key != "" {
		s.keys.settled()
	}
	if d.Key != "" || d.Tenure != nil || settlement.Action == transport.Release {
		s.lanes[d.Queue].hearOfMore()
	}
	if settlement.Action == transport.Retry {
		c.expectMore(s.lanes[d.Queue], now.Add(settlement.Delay))
	}
}
