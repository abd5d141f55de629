package memory

import (
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// A lease cannot run out, since the store dies with its workers.
type lease struct {
	store  *Store
	queues []string
	held   map[string]*row // by id

	tenure    context.Context
	endTenure context.CancelFunc
}

// Lease implements [transport.Store].
func (s *Store) Lease(worker transport.Worker) transport.Lease {
	l := &lease{store: s, queues: worker.Queues, held: map[string]*row{}}
	l.tenure, l.endTenure = context.WithCancel(context.Background())
	return l
}

func (l *lease) Keep(ctx context.Context, notify func(transport.Notice)) error {
	l.listen(notify)
	<-ctx.Done()
	l.endTenure()

	s := l.store
	now := s.lock()
	defer s.mu.Unlock()
	delete(s.keeping, l)
	for _, r := range l.held {
		l.settle(r, &transport.Settlement{Action: transport.Release}, now)
	}
	return nil
}

// listen also announces what arrived before it, which the worker may have missed.
func (l *lease) listen(notify func(transport.Notice)) {
	s := l.store
	s.lock()
	defer s.mu.Unlock()
	s.keeping[l] = notify
	for _, name := range l.queues {
		if _, waiting := s.queue(name).opensAt(); waiting {
			notify(transport.Notice{Kind: transport.Arrived, Queue: name})
		}
	}
}

func (l *lease) Claim(ctx context.Context, claim transport.Claim) (claimed transport.Claimed, err error) {
	if err := ctx.Err(); err != nil {
		return claimed, err
	}
	s := l.store
	now := s.lock()
	defer s.mu.Unlock()

	size := 0
	for _, name := range claim.Queues {
		q := s.queue(name)
		claimed.Superseded, q.superseded = append(claimed.Superseded, q.superseded...), nil
		for len(claimed.Deliveries) < claim.Count && (size == 0 || size < claim.Bytes) {
			r := q.take(now)
			if r == nil {
				break
			}
			size += len(r.Body)
			claimed.Deliveries = append(claimed.Deliveries, l.hold(r))
		}
	}
	if next, ok := s.next(claim.Queues, now); ok {
		claimed.Again = next.Sub(now)
	}
	return claimed, nil
}

func (l *lease) hold(r *row) *transport.Delivery {
	l.held[r.ID] = r
	d := r.delivery()
	if r.keyed() {
		d.Tenure = l.tenure
	}
	return d
}

func (l *lease) Settle(_ context.Context, settlements []transport.Settlement) (settled transport.Settled, _ error) {
	s := l.store
	now := s.lock()
	defer s.mu.Unlock()

	for i := range settlements {
		d := settlements[i].Delivery
		r := l.held[d.ID]
		if r == nil || r.Token != d.Token {
			settled.Refused = append(settled.Refused, d)
			continue
		}
		q := s.queue(r.Queue)
		l.settle(r, &settlements[i], now)
		settled.Superseded, q.superseded = append(settled.Superseded, q.superseded...), nil
	}
	return settled, nil
}

func (l *lease) settle(r *row, settlement *transport.Settlement, now time.Time) {
	q := l.store.queue(r.Queue)
	delete(l.held, r.ID)
	q.stopRunning(r)
	if until := now.Add(settlement.Hold); settlement.Hold > 0 && until.After(q.heldUntil) {
		q.heldUntil = until
	}

	switch settlement.Action {
	case transport.Done, transport.Cancel:
		q.remove(r)
	case transport.Release:
		if settlement.Record.Handled != nil {
			r.Handled = settlement.Record.Handled
		}
		q.putBack(r)
	case transport.Retry:
		origin := r.Origin // a dead letter stays one, and so out of its key's line
		r.Record, r.DueAt = settlement.Record, now.Add(settlement.Delay)
		r.Origin = origin
		q.putBack(r)
	case transport.Dead:
		q.remove(r)
		r.Record = settlement.Record
		if r.Origin == "" {
			r.Origin = q.name
		}
		l.store.move(r, settlement.Queue, now)
	}
}

func (l *lease) Drained(context.Context) (bool, error) {
	s := l.store
	now := s.lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(l.queues, func(name string) bool {
		q := s.queue(name)
		return q.running > 0 || q.hasDue(now)
	}), nil
}
