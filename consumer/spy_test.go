package consumer_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
)

// A spy is a memory store that records its calls and misbehaves on request.
type spy struct {
	*memory.Store

	mu sync.Mutex
	quirks
	claims  []transport.Claim
	settles [][]transport.Settlement
	workers []transport.Worker
	notify  func(transport.Notice)
}

type quirks struct {
	roundTrip                          time.Duration
	claimErr, settleErr, sendErr, keep error
	silent                             bool   // it sends no Arrived
	limited                            string // a queue that gives only Claim.Ready
	refuse                             bool
	alter                              func(*transport.Delivery)
}

func newSpy() *spy { return &spy{Store: memory.New(memory.Options{})} }

func (s *spy) set(q quirks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quirks = q
}

// record runs do under the lock, and returns the quirks of the moment.
func (s *spy) record(do func()) quirks {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	return s.quirks
}

func (s *spy) current() quirks { return s.record(func() {}) }

func (s *spy) calls() (claims []transport.Claim, settles [][]transport.Settlement) {
	synctest.Wait()
	s.record(func() { claims, settles = s.claims, s.settles })
	return claims, settles
}

func (s *spy) tell(notice transport.Notice) {
	synctest.Wait()
	s.notify(notice)
}

func (s *spy) Abilities() transport.Ability { return s.Store.Abilities() | transport.Limits }

func (s *spy) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	if err := s.current().sendErr; err != nil {
		return nil, err
	}
	return s.Store.Send(ctx, messages)
}

func (s *spy) Lease(worker transport.Worker) transport.Lease {
	s.record(func() { s.workers = append(s.workers, worker) })
	return spyLease{s.Store.Lease(worker), s}
}

type spyLease struct {
	transport.Lease
	*spy
}

func (l spyLease) Keep(ctx context.Context, notify func(transport.Notice)) error {
	if err := l.record(func() { l.notify = notify }).keep; err != nil {
		return err
	}
	return l.Lease.Keep(ctx, func(notice transport.Notice) {
		if !l.current().silent {
			notify(notice)
		}
	})
}

func (l spyLease) Claim(ctx context.Context, claim transport.Claim) (claimed transport.Claimed, err error) {
	q := l.record(func() { l.claims = append(l.claims, claim) })
	if err := errors.Join(job{Takes: q.roundTrip}.do(ctx), q.claimErr); err != nil {
		return claimed, err
	}
	if q.limited == claim.Queues[0] {
		claimed, _ = l.Lease.Claim(ctx, transport.Claim{Queues: claim.Queues[:1], Count: claim.Ready, Bytes: claim.Bytes})
		claim.Queues, claim.Count = claim.Queues[1:], claim.Count-len(claimed.Deliveries)
	}
	first := claimed.Deliveries
	claimed, err = l.Lease.Claim(ctx, claim)
	claimed.Deliveries = append(first, claimed.Deliveries...)
	if q.alter != nil {
		for _, d := range claimed.Deliveries {
			q.alter(d)
		}
	}
	return claimed, err
}

func (l spyLease) Settle(ctx context.Context, settlements []transport.Settlement) (transport.Settled, error) {
	q := l.record(func() { l.settles = append(l.settles, slices.Clone(settlements)) })
	if err := errors.Join(job{Takes: q.roundTrip}.do(ctx), q.settleErr); err != nil {
		return transport.Settled{}, err
	}
	settled, err := l.Lease.Settle(ctx, settlements)
	if q.refuse {
		settled.Refused = append(settled.Refused, settlements[0].Delivery)
	}
	return settled, err
}
