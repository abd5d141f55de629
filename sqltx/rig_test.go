package sqltx_test

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/sqltx"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type pay struct{ Order string }

func (pay) MessageType() string { return "pay" }

var receipt = messenger.Raw{Type: "receipt"}

// A rig is an application with a table, effects, beside the queue.
type rig struct {
	*testing.T
	store *sqlqueue.Store
	bus   *messenger.Bus
	db    *sql.DB
	pool  *pgxpool.Pool // set if handlers use pgx
}

func eachDriver(t *testing.T, test func(r *rig)) {
	t.Parallel()
	for _, name := range []string{"pgx", "sql-postgres", "sql-sqlite"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, name))
		})
	}
}

func newRig(t *testing.T, kind string) *rig {
	r := &rig{T: t}
	var dsn string
	var err error
	if kind == "sql-sqlite" {
		dsn = testenv.SQLite(t)
		r.db, err = sql.Open("sqlite3", strings.TrimPrefix(dsn, "sqlite://"))
	} else {
		dsn = testenv.Database(t)
		r.db, err = sql.Open("pgx", dsn)
	}
	r.must(err)
	t.Cleanup(func() { r.db.Close() })
	if kind == "pgx" {
		r.pool, err = pgxpool.New(t.Context(), dsn)
		r.must(err)
		t.Cleanup(r.pool.Close)
	}
	r.store, err = sqlqueue.Open(dsn, sqlqueue.Options{Log: slog.New(slog.DiscardHandler)})
	r.must(err)
	t.Cleanup(func() { r.store.Close() })
	r.must(r.store.Ready(t.Context()))
	_, err = r.db.Exec(`CREATE TABLE effects (name text)`)
	r.must(err)
	r.bus, err = messenger.New(messenger.Options{
		Transports: []messenger.Transport{{Name: "async", Store: r.store}, {Name: "receipts", Store: r.store}},
		Routes:     []messenger.Route{{Type: "pay", Transports: []string{"async"}}, {Type: "receipt", Transports: []string{"receipts"}}},
	})
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) transactional() messenger.Middleware {
	if r.pool != nil {
		return sqltx.TransactionalPgx(r.pool)
	}
	return sqltx.TransactionalSQL(r.db)
}

func (r *rig) inTransaction(work func(context.Context) error) error {
	if r.pool != nil {
		return sqltx.RetryPgx(r.Context(), r.pool, 3, pgx.TxOptions{}, func(ctx context.Context, _ pgx.Tx) error { return work(ctx) })
	}
	return sqltx.RetrySQL(r.Context(), r.db, 3, sql.TxOptions{}, func(ctx context.Context, _ *sql.Tx) error { return work(ctx) })
}

func exec(ctx context.Context, statement string) (err error) {
	if tx := sqltx.PgxFrom(ctx); tx != nil {
		_, err = tx.Exec(ctx, statement)
	} else {
		_, err = sqltx.SQLFrom(ctx).ExecContext(ctx, statement)
	}
	return err
}

// act writes an effect, and dispatches a receipt.
func (r *rig) act(ctx context.Context) error {
	if err := exec(ctx, `INSERT INTO effects VALUES ('paid')`); err != nil {
		return err
	}
	_, err := r.bus.Dispatch(ctx, receipt)
	return err
}

func (r *rig) count(from string) (n int) {
	r.Helper()
	r.must(r.db.QueryRow(`SELECT count(*) FROM ` + from).Scan(&n))
	return n
}

func (r *rig) wantActs(n int) {
	r.Helper()
	if effects, receipts := r.count("effects"), r.count("messenger_messages WHERE type = 'receipt'"); effects != n || receipts != n {
		r.Errorf("%d effects and %d receipts; want %d of each", effects, receipts, n)
	}
}

func (r *rig) dispatch(messages ...pay) {
	r.Helper()
	_, err := messenger.DispatchAll(r.Context(), r.bus, messages)
	r.must(err)
}

// claim takes one message as a worker with this id.
func (r *rig) claim(worker int64) *messenger.Envelope {
	r.Helper()
	queues := []string{"async"}
	lease := r.store.Lease(transport.Worker{ID: worker, Queues: queues})
	claimed, err := lease.Claim(r.Context(), transport.Claim{Queues: queues, Count: 1, Ready: 1, Bytes: 1 << 20})
	if err != nil || len(claimed.Deliveries) != 1 {
		r.Fatalf("claimed %v, %v", claimed, err)
	}
	return r.bus.Transports()[0].Open(claimed.Deliveries[0])
}

func (r *rig) loseLease(worker int64) {
	r.Helper()
	_, err := r.store.Release(r.Context(), worker, "it froze")
	r.must(err)
}

// consume runs a worker until the test ends.
func (r *rig) consume(concurrency int) {
	var running sync.WaitGroup
	running.Go(func() {
		_, err := consumer.Run(r.Context(), r.bus, consumer.Options{
			Transports: []consumer.Transport{{Name: "async"}}, Concurrency: concurrency, Grace: time.Second,
			Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			r.Error(err)
		}
	})
	r.Cleanup(running.Wait)
}

func (r *rig) awaitDrained() {
	r.Helper()
	testenv.Eventually(r, "the queue to drain", func() bool { return r.count("messenger_messages WHERE type = 'pay'") == 0 })
}
