//go:build linux

package main

import (
	"context"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/campaign/journal"
)

func (s *strike) cutConnections(context.Context) error {
	return s.withProxy(journal.Outage, (*testenv.Proxy).Cut)
}

// loseReply lets a request take effect, and cuts its connection before the answer.
func (s *strike) loseReply(ctx context.Context) error {
	return s.withProxy(journal.Outage, func(p *testenv.Proxy) {
		const leastRequest = 200 // bytes, which rules out a ping
		lost := p.CutBeforeReply(func(request []byte) bool { return len(request) >= leastRequest })
		for {
			select {
			case <-lost:
				return
			case <-ctx.Done():
				return
			case <-time.After(s.lease):
				s.feed.allowed.Add(batchSize) // a producer that has nothing to send gets no reply to lose
			}
		}
	})
}

// leaveHalfOpen silences the open connections for good, while new ones work.
func (s *strike) leaveHalfOpen(ctx context.Context) error {
	return s.withProxy(journal.CutOff, func(p *testenv.Proxy) {
		p.StallOpen()
		s.linger(ctx)
		p.Cut()
	})
}

// partition silences all connections, and then delivers what they held, however stale.
func (s *strike) partition(ctx context.Context) error {
	return s.withProxy(journal.CutOff, func(p *testenv.Proxy) {
		p.Stall()
		s.linger(ctx)
		p.Resume()
	})
}

func (s *strike) withProxy(effect journal.Kind, act func(*testenv.Proxy)) error {
	h := s.oneOf(append(s.hosts(), s.supervisors...)) // workers twice as often
	h.proxyTurn.Lock()
	defer h.proxyTurn.Unlock()
	from := journal.Now()
	act(h.proxy)
	return s.note(from, journal.Entry{Kind: effect, Host: h.name})
}
