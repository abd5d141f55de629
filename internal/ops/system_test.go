package ops_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A system has the transports high, which keeps what it handled, and low, each
// with a failure transport, and remote in another store. Their queue names differ from their own.
type system struct {
	*testing.T
	*ops.Ops
	dsn    string
	store  *sqlqueue.Store
	broker *flakyBroker
}

type flakyBroker struct {
	*memory.Store
	down error
}

func (b *flakyBroker) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	if b.down != nil {
		return nil, b.down
	}
	return b.Store.Send(ctx, messages)
}

func (b *flakyBroker) Depth(ctx context.Context, queues []string) ([]transport.Depth, error) {
	if b.down != nil {
		return nil, b.down
	}
	return b.Store.Depth(ctx, queues)
}

func eachSystem(t *testing.T, test func(s *system)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) { test(newSystem(t, dsn, sqlqueue.Options{})) })
}

func newSystem(t *testing.T, dsn string, options sqlqueue.Options) *system {
	s := &system{T: t, dsn: dsn, broker: &flakyBroker{Store: memory.New(memory.Options{})}}
	options.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	options.Queues = map[string]sqlqueue.Rules{"q_high": {KeepHandled: time.Hour}}
	store, err := sqlqueue.Open(dsn, options)
	s.must(err)
	t.Cleanup(func() { store.Close() })
	bus, err := messenger.New(messenger.Options{Transports: []messenger.Transport{
		{Name: "high", Queue: "q_high", Store: store, Failure: "failed"},
		{Name: "low", Queue: "q_low", Store: store, Failure: "failed_low"},
		{Name: "remote", Queue: "q_remote", Store: s.broker, Failure: "failed"},
		{Name: "failed", Queue: "q_failed", Store: store},
		{Name: "failed_low", Queue: "q_failed_low", Store: store},
	}})
	s.must(err)
	s.store, s.Ops = store, ops.New(bus, store)
	return s
}

func (s *system) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *system) wantRefusal(err error, words string) {
	s.Helper()
	if _, ok := errors.AsType[*ops.RequestError](err); !ok || !strings.Contains(err.Error(), words) {
		s.Fatalf("got the error %v, want a refusal with %q", err, words)
	}
}

// exec runs plain SQL, on a connection of its own.
func (s *system) exec(query string, args ...any) {
	s.Helper()
	driver, dsn := "pgx", s.dsn
	if path, ok := strings.CutPrefix(dsn, "sqlite://"); ok {
		driver, dsn = "sqlite3", path+"?_busy_timeout=60000"
	}
	db, err := sql.Open(driver, dsn)
	s.must(err)
	defer db.Close()
	_, err = db.Exec(query, args...)
	s.must(err)
}

// fill inserts n rows by plain SQL. The values may use i, which counts from 1.
func (s *system) fill(n int, columns, values string) {
	s.Helper()
	s.must(s.store.Ready(s.Context()))
	s.exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO messenger_messages (body, `+columns+`) SELECT '{}', `+values+` FROM n`, n)
}

func job(queue, kind string) transport.Message {
	return transport.Message{Queue: queue, Type: kind, Body: []byte(`{}`)}
}

func keyed(m transport.Message, key string) transport.Message {
	m.Key, m.KeyMode = key, transport.Ordered
	return m
}

// letter is a dead letter in the transport failed.
func letter(origin, kind, cause string) transport.Message {
	m := job("q_failed", kind)
	m.Origin, m.Failures, m.History = origin, 3, transport.History{{At: time.Now(), Host: "here", Error: cause}}
	return m
}

func (s *system) send(messages ...transport.Message) (ids []int64) {
	s.Helper()
	receipts, err := s.store.Send(s.Context(), messages)
	s.must(err)
	for _, receipt := range receipts {
		id, err := ops.ParseID(receipt.ID)
		s.must(err)
		ids = append(ids, id)
	}
	return ids
}

func (s *system) stats(name string) *ops.TransportStats {
	s.Helper()
	stats, err := s.Stats(s.Context())
	s.must(err)
	return stats.Transports.Named(name)
}

// A worker is a lease that is kept until leave, or the end of the test.
type worker struct {
	*system
	transport.Lease
	queues  []string
	notices chan transport.Notice // all but arrivals
	leave   func()
}

func (s *system) start(w transport.Worker) *worker {
	w.ID, w.Host = 1+rand.Int64N(1<<62), "here"
	started := &worker{system: s, Lease: s.store.Lease(w), queues: w.Queues, notices: make(chan transport.Notice, 1000)}
	ctx, cancel := context.WithCancel(context.Background())
	var keeping sync.WaitGroup
	keeping.Go(func() {
		err := started.Keep(ctx, func(n transport.Notice) {
			if n.Kind != transport.Arrived {
				started.notices <- n
			}
		})
		if err != nil {
			s.Error(err)
		}
	})
	started.leave = func() { cancel(); keeping.Wait() }
	s.Cleanup(started.leave)
	started.claim(0) // registers it
	return started
}

func (s *system) consume(queues ...string) *worker {
	return s.start(transport.Worker{Queues: queues, Stoppable: true})
}

func (w *worker) claim(count int) []*transport.Delivery {
	w.Helper()
	claimed, err := w.Claim(w.Context(), transport.Claim{Queues: w.queues, Count: count, Ready: count, Bytes: 1 << 20})
	w.must(err)
	return claimed.Deliveries
}

func (w *worker) take(count int) (taken []*transport.Delivery) {
	w.Helper()
	testenv.Eventually(w, "messages to claim", func() bool {
		taken = append(taken, w.claim(count-len(taken))...)
		return len(taken) == count
	})
	return taken
}

func (w *worker) settle(action transport.Action, deliveries []*transport.Delivery) {
	w.Helper()
	var settlements []transport.Settlement
	for _, d := range deliveries {
		settlements = append(settlements, transport.Settlement{Delivery: d, Action: action, Queue: "q_failed", Record: d.Record})
	}
	_, err := w.Settle(w.Context(), settlements)
	w.must(err)
}

func (w *worker) hears(kind transport.NoticeKind) {
	w.Helper()
	testenv.Eventually(w, "a notice", func() bool { return len(w.notices) > 0 && (<-w.notices).Kind == kind })
}
