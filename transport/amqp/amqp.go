// Package amqp keeps messages in RabbitMQ, with Symfony Messenger's DSN and layout.
//
// A worker holds only what it has claimed: each claim subscribes for exactly
// that many messages and then cancels. So nothing waits behind a slow handler,
// and no late push can get past priority.
//
// The broker marks a message that comes back unacknowledged, but does not say
// why. So we never hand one back that way: a retry or a release is a confirmed
// copy and then an ack, and the mark always means a crash.
package amqp

import (
	"context"
	"errors"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

// A Queue describes one transport.
type Queue = broker.Queue

// Stores opens one store for each server. Open all queues before using any.
type Stores struct{ byServer broker.Stores[server, Store] }

// Open returns the store of q's server, with q added. It does not connect.
func (all *Stores) Open(q Queue) (*Store, error) {
	at, l, err := parse(q)
	if err != nil {
		return nil, err
	}
	s := all.byServer.Of(at, func(at server) *Store {
		return &Store{server: at, layouts: broker.Layouts[layout]{}, publisher: newPublisher(at)}
	})
	sources := make([]broker.Source, len(l.queues))
	for i, queue := range l.queues {
		sources[i] = broker.Source{Kind: "queue", Name: queue.name}
	}
	return s, s.layouts.Add(q, l, "amqp://HOST/%2f/", sources...)
}

// A Store is the transports of one virtual host.
type Store struct {
	server    server
	layouts   broker.Layouts[layout]
	publisher *publisher
}

// Abilities implements [transport.Store].
func (*Store) Abilities() transport.Ability { return 0 }

// Adapt implements [transport.Shared].
func (s *Store) Adapt(m *transport.Message, value any) error { return s.layouts.Adapt(m, value) }

// Send implements [transport.Sender]. After an error, some messages may be stored.
func (s *Store) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	parcels, receipts := make([]parcel, len(messages)), make([]transport.Receipt, len(messages))
	for i := range messages {
		var err error
		if parcels[i], err = s.pack(&messages[i]); err != nil {
			return nil, err
		}
		receipts[i].ID = parcels[i].MessageId
	}
	if err := s.publisher.publish(ctx, parcels); err != nil {
		return nil, s.server.explain(err)
	}
	return receipts, nil
}

func (s *Store) pack(m *transport.Message) (parcel, error) {
	l, err := s.layouts.Of(m.Queue)
	if err != nil {
		return parcel{}, err
	}
	return l.pack(m)
}

// Depth implements [transport.Store]. The protocol counts only what is due.
func (s *Store) Depth(ctx context.Context, queues []string) ([]transport.Depth, error) {
	depths := make([]transport.Depth, len(queues))
	for i, name := range queues {
		l, err := s.layouts.Of(name)
		if err != nil {
			return nil, err
		}
		depths[i].Queue = name
		for _, q := range l.queues {
			ready, err := s.countReady(ctx, q.name)
			if err != nil {
				return nil, s.server.explain(err)
			}
			depths[i].Due += int64(ready)
		}
	}
	return depths, nil
}

// countReady creates nothing, and takes a missing queue for an empty one.
func (s *Store) countReady(ctx context.Context, queue string) (ready int, err error) {
	err = s.publisher.with(ctx, func(ch *channel) (err error) {
		ready, err = countReady(ch.Channel, queue)
		return err
	})
	if refusal, ok := errors.AsType[*amqp091.Error](err); ok && refusal.Code == amqp091.NotFound {
		return 0, nil
	}
	return ready, err
}

func countReady(ch *amqp091.Channel, queue string) (int, error) {
	state, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	return state.Messages, err
}

// Close ends the connection that sends. A lease closes its own.
func (s *Store) Close() error {
	s.publisher.close()
	return nil
}
