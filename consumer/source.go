package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

// slowCall is how long a store may take to answer before the others stop waiting for it.
const slowCall = 500 * time.Millisecond

// A source is the worker's dealings with one store.
type source struct {
	store transport.Store
	lease transport.Lease
	lanes map[string]*lane // by queue

	claims     chan *request
	claimingAt time.Time // zero unless a claim is under way

	claimOutage, drainedOutage *outage

	keys keyWindow
	ledger
}

func (s *source) claiming() bool { return !s.claimingAt.IsZero() }

// away reports whether the store is failing or slow, so that nothing should wait for it.
func (s *source) away(now time.Time) bool {
	slow := func(since time.Time) bool { return !since.IsZero() && now.Sub(since) >= slowCall }
	return s.claimOutage.err != nil || s.settleOutage.err != nil || slow(s.claimingAt) || slow(s.settlingAt)
}

func (c *consumer) openLanes() error {
	for _, consumed := range c.Transports {
		if err := c.addLane(consumed); err != nil {
			return err
		}
	}
	if c.Home != nil {
		c.sourceOf(c.Home)
	}
	for _, s := range c.sources {
		s.lease = s.store.Lease(c.identity(s))
	}
	return nil
}

func (c *consumer) addLane(consumed Transport) error {
	t, known := c.bus.Transport(consumed.Name)
	switch {
	case !known:
		return fmt.Errorf("there is no transport named %q", consumed.Name)
	case t.Store == nil:
		return fmt.Errorf("transport %q handles its messages at once, so it has none to consume: leave it out", t.Name)
	case consumed.Weight < 0:
		return fmt.Errorf("the weight of transport %q is negative", t.Name)
	}
	s := c.sourceOf(t.Store)
	if s.lanes[t.Queue] != nil {
		return fmt.Errorf("the queue of transport %q is named twice: name it once", t.Name)
	}
	l := &lane{
		Transport: t, source: s, rank: len(c.lanes), weight: max(consumed.Weight, 1),
		supply: rumoured, unlimited: !t.Store.Abilities().Has(transport.Limits),
	}
	if failure, ok := c.bus.Transport(t.Failure); ok && failure != t {
		l.failureQueue = failure.Queue
		if failure.Store != t.Store {
			l.graveyard = c.graveyardOf(failure.Store)
		}
	}
	s.lanes[t.Queue] = l
	c.lanes = append(c.lanes, l)
	c.weighted = c.weighted || consumed.Weight > 0
	return nil
}

func (c *consumer) sourceOf(store transport.Store) *source {
	if i := slices.IndexFunc(c.sources, func(s *source) bool { return s.store == store }); i >= 0 {
		return c.sources[i]
	}
	s := &source{
		store: store, lanes: map[string]*lane{},
		claims: make(chan *request, 1), claimOutage: c.newOutage("claim messages"),
		drainedOutage: c.newOutage("see if the transports are empty"),
		ledger:        newLedger(c.newOutage("settle messages")),
	}
	c.sources = append(c.sources, s)
	return s
}

func (c *consumer) identity(s *source) transport.Worker {
	worker := c.Worker
	worker.Queues, worker.Elsewhere, worker.Weighted = nil, nil, c.weighted
	worker.Handles, worker.Status = c.bus.Handles, c.status
	for _, l := range c.lanes {
		if l.source == s {
			worker.Queues = append(worker.Queues, l.Queue)
		} else {
			worker.Elsewhere = append(worker.Elsewhere, l.Name)
		}
	}
	return worker
}

func (c *consumer) status() (status transport.Status) {
	if c.Worker.Status != nil {
		status = c.Worker.Status()
	} else if c.Memory != nil {
		status.Memory = c.Memory()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	status.Handled = int64(c.result.Handled)
	return status
}

func (c *consumer) keep(ctx context.Context, s *source) {
	err := s.lease.Keep(ctx, func(notice transport.Notice) {
		c.update(func(now time.Time) { c.hear(now, s.lanes[notice.Queue], notice) })
	})
	switch {
	case err == nil:
	case ctx.Err() == nil:
		c.update(func(now time.Time) { c.fail(now, err) })
	default:
		c.Logger.Warn("could not end the lease, so it will run out", "error", err)
	}
}

func (c *consumer) hear(now time.Time, l *lane, notice transport.Notice) {
	switch {
	case notice.Kind == transport.StopRequested:
		c.stop(now, StopRequested)
	case l == nil: // not a queue of ours
	case notice.Kind == transport.Arrived:
		l.hearOfMore()
	case notice.Kind == transport.CancelRequested:
		c.cancelMessage(now, l, notice.ID)
	}
}

// A lane is one consumed transport, with the tasks that wait to start.
type lane struct {
	*messenger.Transport
	source       *source
	rank         int        // its index in the order of priority
	failureQueue string     // empty if it has no failure transport
	graveyard    *graveyard // set if that is in another store

	tasks []*task

	supply    supply
	news      bool      // there was word of more since its last claim began
	againAt   time.Time // when it is known to have more, if ever
	heldUntil time.Time // by a handler's Throttle
	// unlimited is set once it is known to have no rate or concurrency limit.
	unlimited bool

	weight, credit int
}

// supply is what the worker knows of the messages that a lane's store has for it.
type supply int

const (
	dry      supply = iota // there were none at the last claim
	rumoured               // a notice or the clock says that there may be some
	flowing                // the last claim left some behind, or may have
)

func (l *lane) hearOfMore() {
	l.news = true
	l.supply = max(l.supply, rumoured)
}

func (l *lane) held(now time.Time) bool { return now.Before(l.heldUntil) }

func (l *lane) mayHaveMore(now time.Time) bool { return l.supply != dry && !l.held(now) }

// worthAsking reports whether a claim with this many runners ready could find anything.
func (l *lane) worthAsking(now time.Time, ready int) bool {
	return l.mayHaveMore(now) && (l.supply == flowing || l.unlimited || ready > 0)
}

func (c *consumer) expectMore(l *lane, at time.Time) {
	l.againAt = earlier(l.againAt, at)
	c.alarm.by(at)
}
