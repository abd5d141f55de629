package amqp

import (
	"context"
	"fmt"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

// Bounds on the time between looks at an empty queue, which grows while it stays so.
const (
	minLook = 2 * time.Millisecond
	maxLook = 40 * time.Millisecond
)

// A lease is a connection: the broker takes back what one held as soon as it
// ends, and the client's heartbeats keep it up while handlers run.
type lease struct {
	*Store
	queues []string

	asking  sync.Mutex // a channel takes one question at a time; guards the next four
	session *session
	feeds   map[string][]*feed // by transport
	takenAt time.Time          // of the latest message
	// cutOff has the ids of what we held when the last connection failed, which was no crash.
	cutOff map[string]bool

	held broker.Holds[*hold]
}

// A feed is one of the broker's queues.
type feed struct {
	layout *layout
	queue  string
	ready  int // as last reported
}

// A hold is a delivery that is not yet settled.
type hold struct {
	delivery *transport.Delivery
	raw      amqp091.Delivery
	feed     *feed
	session  *session
}

// Lease implements [transport.Store].
func (s *Store) Lease(worker transport.Worker) transport.Lease {
	l := &lease{Store: s, queues: worker.Queues, feeds: map[string][]*feed{}}
	for _, name := range worker.Queues {
		if layout, err := s.layouts.Of(name); err == nil {
			for _, q := range layout.queues {
				l.feeds[name] = append(l.feeds[name], &feed{layout: layout, queue: q.name})
			}
		}
	}
	return l
}

func (l *lease) Keep(ctx context.Context, notify func(transport.Notice)) error {
	for _, name := range l.queues {
		if len(l.feeds[name]) == 0 {
			return &transport.SetupError{Err: fmt.Errorf("transport %q has no queue to consume; name one in its queues option", name)}
		}
	}
	for pause := minLook; clock.Sleep(ctx, pause); {
		var arrived []string
		arrived, pause = l.look(ctx)
		for _, name := range arrived {
			notify(transport.Notice{Kind: transport.Arrived, Queue: name})
		}
	}
	return l.end(context.WithoutCancel(ctx))
}

// look counts the queues that were empty, as the broker tells of a message only
// by handing it over. It leaves connecting, and reporting faults, to Claim.
func (l *lease) look(ctx context.Context) (arrived []string, pause time.Duration) {
	l.asking.Lock()
	defer l.asking.Unlock()
	if l.session == nil {
		return nil, maxLook
	}
	_ = l.ask(ctx, func(s *session) error {
		for _, name := range l.queues {
			for _, f := range l.feeds[name] {
				if f.ready > 0 {
					continue
				}
				if err := s.count(f); err != nil {
					return err
				}
				if f.ready > 0 {
					arrived = append(arrived, name)
				}
			}
		}
		return nil
	})
	return arrived, min(max(time.Since(l.takenAt)/10, minLook), maxLook)
}

// ask runs an exchange on the session, with l.asking held. A fault ends the
// session, so that nothing stays with it unseen.
func (l *lease) ask(ctx context.Context, exchange func(*session) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if l.session == nil {
		if l.session, err = l.server.openSession(ctx); err != nil {
			return l.server.explain(err)
		}
	}
	if err = l.session.conn.call(ctx, func() error { return exchange(l.session) }); err != nil {
		l.dropSession()
	}
	return l.server.explain(err)
}

func (l *lease) dropSession() {
	l.session.end()
	l.session = nil
	if held := l.held.All(); len(held) > 0 {
		l.cutOff = map[string]bool{}
		for _, h := range held {
			l.cutOff[h.delivery.ID] = true
		}
	}
}

func (l *lease) Drained(ctx context.Context) (drained bool, err error) {
	l.asking.Lock()
	defer l.asking.Unlock()
	drained = len(l.holding()) == 0
	err = l.ask(ctx, func(s *session) error {
		for _, feeds := range l.feeds {
			for _, f := range feeds {
				if err := s.count(f); err != nil {
					return err
				}
				drained = drained && f.ready == 0
			}
		}
		return nil
	})
	return drained && err == nil, err
}

func (l *lease) holding() (deliveries []*transport.Delivery) {
	for _, h := range l.held.All() {
		deliveries = append(deliveries, h.delivery)
	}
	return deliveries
}

func (l *lease) end(ctx context.Context) error {
	l.asking.Lock()
	defer l.asking.Unlock()
	ctx, cancel := context.WithTimeout(ctx, lastWord)
	defer cancel()
	_, err := l.Settle(ctx, broker.Releases(l.holding()))
	if l.session != nil {
		l.session.conn.close()
	}
	return err
}
