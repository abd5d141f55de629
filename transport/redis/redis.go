// Package redis keeps messages in Redis streams, with Symfony Messenger's DSN
// and layout. It needs Redis 6.2 or later.
//
// A worker is a consumer of the stream's group, under a name of its own. Its
// lease is the idle time of its pending entries, which it resets while it lives.
package redis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

const (
	defaultLease = 15 * time.Second
	maxPipeline  = 1000
)

// A Queue describes one transport.
type Queue = broker.Queue

// Stores opens one store for each server. Open all queues before using any.
type Stores struct {
	// Lease is how long a dead worker keeps its messages. The default is 15 s.
	Lease    time.Duration
	byServer broker.Stores[server, Store]
}

// Open returns the store of q's server, with q added. It does not connect.
func (all *Stores) Open(q Queue) (*Store, error) {
	at, l, err := parse(q)
	if err != nil {
		return nil, err
	}
	s := all.byServer.Of(at, func(at server) *Store {
		return &Store{client: newClient(at), layouts: broker.Layouts[layout]{}, term: cmp.Or(all.Lease, defaultLease)}
	})
	return s, s.layouts.Add(q, l, "redis://HOST/", broker.Source{Kind: "stream", Name: l.stream, Group: l.group})
}

// A Store is the transports of one Redis database.
type Store struct {
	client  *client
	layouts broker.Layouts[layout]
	term    time.Duration // of a lease
	checked sync.Map      // the layouts whose groups are known to be in order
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
		receipts[i].ID = broker.NewID()
		if parcels[i], err = s.pack(receipts[i].ID, &messages[i]); err != nil {
			return nil, err
		}
	}
	for batch := range slices.Chunk(parcels, maxPipeline) {
		if err := s.add(ctx, batch); err != nil {
			return nil, s.client.explain(err)
		}
	}
	return receipts, nil
}

func (s *Store) pack(id string, m *transport.Message) (parcel, error) {
	l, err := s.layouts.Of(m.Queue)
	if err != nil {
		return parcel{}, err
	}
	encoded, err := l.format.Encode(m)
	if err != nil {
		return parcel{}, err
	}
	if m.Origin != "" && !l.format.Reads(m) {
		aside := layout{stream: l.stream + broker.Unreadable}
		return aside.pack(id, encoded, 0), nil
	}
	return l.pack(id, encoded, broker.Milliseconds(broker.Wait(m))), nil
}

func (s *Store) add(ctx context.Context, parcels []parcel) error {
	var commands []command
	if slices.ContainsFunc(parcels, func(p parcel) bool { return p.delay > 0 }) {
		commands = append(commands, delayScript.load())
	}
	for _, p := range parcels {
		if p.delay > 0 {
			commands = append(commands, delayScript.call([]string{p.key}, "", "", p.delay, p.value))
		} else {
			commands = append(commands, command{"XADD", redigo.Args{p.key, "*", field, p.value}})
		}
	}
	_, err := s.client.pipeline(ctx, commands)
	return err
}

// setUp creates a transport's group, and makes sure that deleting an entry robs no other.
func (s *Store) setUp(ctx context.Context, l *layout) error {
	if _, done := s.checked.Load(l); done {
		return nil
	}
	groups, err := listOf[group](s.client.do(ctx, "XINFO", "GROUPS", l.stream))
	if err != nil && !refused(err, "ERR no such key") {
		return err
	}
	others := len(groups)
	if slices.Contains(groups, group{l.group}) {
		others--
	}
	switch exists := others < len(groups); {
	case others > 0 && l.deleteAfterAck:
		return &transport.SetupError{Err: fmt.Errorf("the stream %q has another group, which would miss the entries that we delete; set delete_after_ack=false", l.stream)}
	case !exists && !l.autoSetup:
		return &transport.SetupError{Err: fmt.Errorf("the stream %q has no group %q; create it, or remove auto_setup=false", l.stream, l.group)}
	case !exists:
		if _, err := s.client.do(ctx, "XGROUP", "CREATE", l.stream, l.group, "0", "MKSTREAM"); err != nil && !refused(err, "BUSYGROUP") {
			return err
		}
	}
	s.checked.Store(l, true)
	return nil
}

// Depth implements [transport.Store].
func (s *Store) Depth(ctx context.Context, queues []string) ([]transport.Depth, error) {
	depths := make([]transport.Depth, len(queues))
	for i, name := range queues {
		l, err := s.layouts.Of(name)
		if err != nil {
			return nil, err
		}
		n, err := redigo.Int64s(s.client.run(ctx, depthScript, l, ""))
		if err != nil {
			return nil, s.client.explain(err)
		}
		depths[i] = transport.Depth{Queue: name, Due: n[0], Delayed: n[1], Running: n[2], Oldest: time.Duration(n[3]) * time.Millisecond}
	}
	return depths, nil
}

// Close ends the store's connections.
func (s *Store) Close() error {
	return s.client.pool.Close()
}
