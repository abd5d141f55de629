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
	"net"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

const (
	callTimeout  = 5 * time.Second
	defaultLease = 15 * time.Second
	maxPipeline  = 1000
)

// A Queue describes one transport.
type Queue = broker.Queue

// Stores opens one store for each server. Open all queues before using any.
type Stores struct {
	// Lease is how long a dead worker keeps its messages. The default is 15 s.
	Lease    time.Duration
	byServer map[server]*Store
}

// Open returns the store of q's server, with q added. It does not connect.
func (all *Stores) Open(q Queue) (*Store, error) {
	at, l, err := parse(q)
	if err != nil {
		return nil, err
	}
	if all.byServer == nil {
		all.byServer = map[server]*Store{}
	}
	if all.byServer[at] == nil {
		all.byServer[at] = &Store{server: at, client: at.newClient(), layouts: broker.Layouts[layout]{}, term: cmp.Or(all.Lease, defaultLease)}
	}
	s := all.byServer[at]
	for _, other := range s.layouts {
		if other.stream == l.stream && other.group == l.group {
			return nil, fmt.Errorf("transport %q also reads the stream %q; give each its own, as in redis://HOST/%s", other.name, l.stream, q.Name)
		}
	}
	return s, s.layouts.Add(q.Name, l)
}

// A Store is the transports of one Redis database.
type Store struct {
	server  server
	client  *goredis.Client
	layouts broker.Layouts[layout]
	term    time.Duration // of a lease
	checked sync.Map      // the layouts whose groups are known to be in order
}

func (s server) newClient() *goredis.Client {
	return goredis.NewClient(&goredis.Options{
		Addr: s.Address, Username: s.user, Password: s.password, DB: s.database,
		Dialer:      func(ctx context.Context, _, _ string) (net.Conn, error) { return s.Dial(ctx) },
		DialTimeout: s.Timeout, ReadTimeout: callTimeout, WriteTimeout: callTimeout,
		// Callers decide what to repeat: a read whose reply was lost has taken entries.
		MaxRetries: -1, DialerRetries: 1,
		PoolSize: 64, Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// explain names the server in an error, and marks a refusal that waiting cannot mend.
func (s server) explain(err error) error {
	if err == nil {
		return nil
	}
	explained := fmt.Errorf("Redis at %s: %w", s.Address, err) //nolint:staticcheck // a proper noun
	for code, hint := range map[string]string{
		"WRONGPASS": "check the user and password in the DSN",
		"NOAUTH":    "put the password in the DSN, as in redis://:PASSWORD@HOST",
		"NOPERM":    "let the user run stream, sorted set and script commands",
		"WRONGTYPE": "the key holds something else, so name another stream",
	} {
		if goredis.HasErrorPrefix(err, code) {
			return &transport.SetupError{Err: fmt.Errorf("%w; %s", explained, hint)}
		}
	}
	return explained
}

// Abilities implements [transport.Store].
func (*Store) Abilities() transport.Ability { return 0 }

// Adapt implements [transport.Shared].
func (s *Store) Adapt(m *transport.Message, value any) error {
	l, err := s.layouts.Of(m.Queue)
	if err != nil {
		return err
	}
	return l.format.Adapt(m, value)
}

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
			return nil, s.server.explain(err)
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
	pipe := s.client.Pipeline()
	if slices.ContainsFunc(parcels, func(p parcel) bool { return p.delay > 0 }) {
		delayScript.load(ctx, pipe)
	}
	for _, p := range parcels {
		if p.delay > 0 {
			delayScript.EvalSha(ctx, pipe, []string{p.key}, "", "", p.delay, p.value)
		} else {
			pipe.Do(ctx, "XADD", p.key, "*", field, p.value)
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}

// setUp creates a transport's group, and makes sure that deleting an entry robs no other.
func (s *Store) setUp(ctx context.Context, l *layout) error {
	if _, done := s.checked.Load(l); done {
		return nil
	}
	groups, err := s.client.XInfoGroups(ctx, l.stream).Result()
	if err != nil && !goredis.HasErrorPrefix(err, "no such key") {
		return err
	}
	others := len(groups)
	if slices.ContainsFunc(groups, func(g goredis.XInfoGroup) bool { return g.Name == l.group }) {
		others--
	}
	switch exists := others < len(groups); {
	case others > 0 && l.deleteAfterAck:
		return &transport.SetupError{Err: fmt.Errorf("the stream %q has another group, which would miss the entries that we delete; set delete_after_ack=false", l.stream)}
	case !exists && !l.autoSetup:
		return &transport.SetupError{Err: fmt.Errorf("the stream %q has no group %q; create it, or remove auto_setup=false", l.stream, l.group)}
	case !exists:
		if err := s.client.XGroupCreateMkStream(ctx, l.stream, l.group, "0").Err(); err != nil && !goredis.HasErrorPrefix(err, "BUSYGROUP") {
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
		n, err := depthScript.Run(ctx, s.client, l.keys(), l.group, "").Int64Slice()
		if err != nil {
			return nil, s.server.explain(err)
		}
		depths[i] = transport.Depth{Queue: name, Due: n[0], Delayed: n[1], Running: n[2], Oldest: time.Duration(n[3]) * time.Millisecond}
	}
	return depths, nil
}

// Close ends the store's connections.
func (s *Store) Close() error {
	return s.client.Close()
}
