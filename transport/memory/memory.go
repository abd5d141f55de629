// Package memory is the store behind in-memory://. Its messages last as long
// as the process, which suits tests and work that may be lost.
package memory

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/messenger/messenger/transport"
)

// Options adjust a store. The zero value works.
type Options struct {
	// Now is the store's clock. It defaults to [time.Now].
	Now func() time.Time
	// OnExpire names the queue that takes a queue's expired messages, and says
	// whether they are dead letters there. By default they are, in "failed".
	OnExpire func(queue string) (target string, dead bool)
}

// A Store keeps queues in memory. It honours [transport.Settlement.Hold], but
// has no rate or concurrency limits.
type Store struct {
	options Options

	mu       sync.Mutex
	lastID   int64
	queues   map[string]*queue
	expiring timeline // of the messages with a TTL that nobody holds
	keeping  map[*lease]func(transport.Notice)
}

// New returns an empty store.
func New(options Options) *Store {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.OnExpire == nil {
		options.OnExpire = func(string) (string, bool) { return "failed", true }
	}
	return &Store{options: options, queues: map[string]*queue{}, keeping: map[*lease]func(transport.Notice){}}
}

// Abilities implements [transport.Store].
func (s *Store) Abilities() transport.Ability {
	return transport.Atomic | transport.Keys | transport.TTL | transport.Fencing | transport.Listing
}

// Send implements [transport.Sender].
func (s *Store) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	for i := range messages {
		if err := messages[i].Check(); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	now := s.lock()
	defer s.mu.Unlock()

	receipts := make([]transport.Receipt, len(messages))
	for i, m := range messages {
		q := s.queue(m.Queue)
		if q.duplicates(&m) {
			receipts[i].Duplicate = true
			continue
		}
		r := s.newRow(m, now)
		q.add(r)
		receipts[i].ID = r.ID
	}
	return receipts, nil
}

func (s *Store) newRow(m transport.Message, now time.Time) *row {
	s.lastID++
	m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
	if due := now.Add(m.Delay); due.After(m.DueAt) {
		m.DueAt = due
	}
	m.Delay = 0
	return &row{id: s.lastID, Delivery: transport.Delivery{Message: m, ID: strconv.FormatInt(s.lastID, 10), CreatedAt: now}}
}

// Depth implements [transport.Store].
func (s *Store) Depth(_ context.Context, queues []string) ([]transport.Depth, error) {
	now := s.lock()
	defer s.mu.Unlock()
	depths := make([]transport.Depth, len(queues))
	for i, name := range queues {
		depths[i] = s.queue(name).depth(now)
	}
	return depths, nil
}

// Messages lists all that a queue holds, in the order of their ids.
func (s *Store) Messages(queue string) []*transport.Delivery {
	s.lock()
	defer s.mu.Unlock()
	rows := slices.SortedFunc(maps.Keys(s.queue(queue).rows), func(a, b *row) int { return cmp.Compare(a.id, b.id) })
	listed := make([]*transport.Delivery, len(rows))
	for i, r := range rows {
		listed[i] = r.delivery()
	}
	return listed
}

// Next returns the next time at which one of the queues has more to give or a
// message expires, so that a fake clock can jump there.
func (s *Store) Next(queues []string) (next time.Time, ok bool) {
	now := s.lock()
	defer s.mu.Unlock()
	return s.next(queues, now)
}

func (s *Store) next(queues []string, now time.Time) (next time.Time, ok bool) {
	consider := func(at time.Time) {
		if at.After(now) && (!ok || at.Before(next)) {
			next, ok = at, true
		}
	}
	for _, name := range queues {
		if at, waiting := s.queue(name).opensAt(); waiting {
			consider(at)
		}
	}
	if len(s.expiring) > 0 {
		consider(s.expiring[0].at)
	}
	return next, ok
}

// lock takes the store's lock, and brings the store up to the time that it returns.
func (s *Store) lock() time.Time {
	s.mu.Lock()
	now := s.options.Now()
	for len(s.expiring) > 0 && !s.expiring[0].at.After(now) {
		s.expire(s.expiring[0].row, now)
	}
	return now
}

func (s *Store) expire(r *row, now time.Time) {
	s.queue(r.Queue).remove(r)
	target, dead := s.options.OnExpire(r.Queue)
	if dead {
		r.Origin = r.Queue
		r.History = r.History.With(transport.Attempt{At: now, Error: "expired: not started within its TTL of " + r.TTL.String()})
	}
	s.move(r, target, now)
}

// move puts a row that has left its queue into another, due now and with no TTL.
func (s *Store) move(r *row, target string, now time.Time) {
	r.Queue, r.DueAt, r.TTL = target, now, 0
	s.queue(target).add(r)
}

func (s *Store) queue(name string) *queue {
	q := s.queues[name]
	if q == nil {
		q = &queue{store: s, name: name, rows: map[*row]struct{}{}, lines: map[string][]*row{}}
		s.queues[name] = q
	}
	return q
}

func (s *Store) announce(queue string) {
	for l, notify := range s.keeping {
		if slices.Contains(l.queues, queue) {
			notify(transport.Notice{Kind: transport.Arrived, Queue: queue})
		}
	}
}
