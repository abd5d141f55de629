package sqltx_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/middleware"
	"github.com/messenger/messenger/sqltx"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func (r *rig) handleByActing(more ...messenger.Middleware) {
	messenger.Handle(r.bus, func(ctx context.Context, _ pay) error { return r.act(ctx) },
		messenger.With(r.transactional()), messenger.With(more...))
}

func wantPostponed(t testing.TB, err error) {
	t.Helper()
	if advice, ok := errors.AsType[*messenger.Advice](err); !ok || advice.Kind != messenger.AdvisePostpone {
		t.Errorf("got %v; want the message postponed", err)
	}
}

func TestAnEffectHappensOnceThoughLeasesAreLost(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.handleByActing()
		r.dispatch(pay{})
		stale := r.claim(1)
		r.loseLease(1)
		current := r.claim(2)
		if err := r.bus.Receive(r.Context(), stale); !errors.Is(err, sqlqueue.ErrNotHeld) {
			r.Errorf("the former holder got %v", err)
		}
		r.wantActs(0)
		r.must(r.bus.Receive(r.Context(), current))
		r.loseLease(2) // between its commit and its settle
		r.must(r.bus.Receive(r.Context(), r.claim(3)))
		r.wantActs(1)
	})
}

func TestAnErrorOrAPanicRollsBack(t *testing.T) {
	eachDriver(t, func(r *rig) {
		var ending func() error
		messenger.Handle(r.bus, func(ctx context.Context, _ pay) error {
			return errors.Join(r.act(ctx), ending())
		}, messenger.With(r.transactional()))
		r.dispatch(pay{})
		e := r.claim(1)
		for _, ending = range []func() error{func() error { return errDeclined }, func() error { panic(errDeclined) }} {
			wantError(r, r.bus.Receive(r.Context(), e), "declined")
		}
		ending = func() error { return nil }
		r.must(r.bus.Receive(r.Context(), e))
		r.wantActs(1)
	})
}

func TestAMessageHandledAtOnceJoinsTheOuterTransaction(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.bus.Use(r.transactional())
		var inner, outer error
		messenger.HandleRaw(r.bus, "inner", func(ctx context.Context, _ *messenger.Envelope) error { return errors.Join(r.act(ctx), inner) })
		messenger.HandleRaw(r.bus, "outer", func(ctx context.Context, _ *messenger.Envelope) error {
			if _, err := r.bus.Dispatch(ctx, messenger.Raw{Type: "inner"}); !errors.Is(err, inner) {
				r.Errorf("the inner dispatch gave %v; want %v", err, inner)
			}
			return outer
		})
		for _, c := range []struct {
			inner, outer error
			acts         int
		}{{nil, errDeclined, 0}, {errDeclined, nil, 0}, {nil, nil, 1}} {
			inner, outer = c.inner, c.outer
			if _, err := r.bus.Dispatch(r.Context(), messenger.Raw{Type: "outer"}); !errors.Is(err, outer) {
				r.Errorf("the outer dispatch gave %v; want %v", err, outer)
			}
			r.wantActs(c.acts)
		}
	})
}

func TestWhatCannotBeFencedIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sql-sqlite")
	r.handleByActing()
	elsewhere := &messenger.Transport{Name: "broker", Store: memory.New(memory.Options{})}
	e := elsewhere.Open(&transport.Delivery{Message: transport.Message{Type: "pay", Body: []byte("{}")}})
	wantError(t, r.bus.Receive(t.Context(), e), `transport "broker" cannot record`)

	r = newRig(t, "sql-sqlite")
	messenger.HandleBatch(r.bus, 2, 0, func(context.Context, []pay) []error { return nil }, messenger.With(r.transactional()))
	r.dispatch(pay{})
	wantError(t, r.bus.Receive(t.Context(), r.claim(1)), "a batch handler cannot be transactional")
}

func TestACommitWithNoAnswerCostsNothingAndIsNotRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, "pgx")
	proxy := testenv.NewProxy(t, r.pool.Config().ConnString())
	var err error
	r.pool, err = pgxpool.New(t.Context(), proxy.DSN())
	r.must(err)
	t.Cleanup(r.pool.Close)
	r.handleByActing()
	r.dispatch(pay{})

	proxy.CutBeforeReply(func(request []byte) bool { return string(request) == "Q\x00\x00\x00\x0bcommit\x00" })
	wantPostponed(t, r.bus.Receive(t.Context(), r.claim(1)))
	r.loseLease(1)
	r.must(r.bus.Receive(t.Context(), r.claim(2)))
	r.wantActs(1)
}

// Fault 10: a handler that leaves a transaction open on every call uses up the
// application's pool, and the worker still renews and settles.
func TestLeakedTransactionsStopNeitherRenewalsNorSettles(t *testing.T) {
	t.Parallel()
	r := newRig(t, "pgx")
	r.store = sqlqueue.OnPool(r.pool, sqlqueue.Options{Lease: time.Second})
	t.Cleanup(func() { r.store.Close() })
	r.bus.Transports()[0].Store = r.store
	messenger.Handle(r.bus, func(ctx context.Context, _ pay) error {
		tx, err := r.pool.Begin(ctx)
		if err == nil {
			t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
		}
		return err
	})
	r.dispatch(make([]pay, r.pool.Config().MaxConns)...)
	r.consume(2)
	r.awaitDrained()
	var exhaustedAt string
	r.must(r.db.QueryRow(`SELECT now()::text`).Scan(&exhaustedAt))
	testenv.Eventually(t, "a renewal", func() bool { return r.count("messenger_workers WHERE renewed_at > '"+exhaustedAt+"'") == 1 })
}

func TestConcurrentDuplicatesCommitOnce(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.handleByActing(middleware.Idempotent(r.store, time.Hour, middleware.KeyOf(func(m pay) string { return m.Order })))
		for range 10 {
			r.dispatch(pay{"a"}, pay{"a"}, pay{"b"}, pay{"b"})
		}
		r.consume(4)
		r.awaitDrained()
		r.wantActs(2)
	})
}

func TestOnSQLiteWaitingForTheLockIsNoFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sql-sqlite")
	r.bus.Transports()[0].Timeout = time.Second
	r.handleByActing()
	r.dispatch(pay{})
	e := r.claim(1)
	tx, err := r.db.Begin()
	r.must(err)
	defer tx.Rollback() //nolint:errcheck // the test is over
	_, err = tx.Exec(`INSERT INTO effects VALUES ('other')`)
	r.must(err)
	wantPostponed(t, r.bus.Receive(t.Context(), e))
}

func TestOnSQLiteATransactionThatEndedEarlyIsNotRecordedAsHandled(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sql-sqlite")
	messenger.Handle(r.bus, func(ctx context.Context, _ pay) error {
		return errors.Join(r.act(ctx), exec(ctx, "ROLLBACK"))
	}, messenger.With(sqltx.TransactionalSQL(r.db)))
	r.dispatch(pay{})
	wantError(t, r.bus.Receive(t.Context(), r.claim(1)), "ended early")
	if r.count("messenger_messages WHERE handled = ''") != 1 {
		t.Error("the handler is on record, though its writes were lost")
	}
}

func TestOnSQLiteBackToBackTransactionsLetOtherWritersIn(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sql-sqlite")
	var (
		enough  atomic.Bool
		inside  atomic.Int32
		hogging sync.WaitGroup
	)
	for range 4 {
		hogging.Go(func() {
			for !enough.Load() {
				err := r.inTransaction(func(context.Context) error {
					if inside.Add(1) > 1 {
						t.Error("two ran at once")
					}
					defer inside.Add(-1)
					time.Sleep(50 * time.Millisecond) // the work
					return nil
				})
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	defer hogging.Wait()
	defer enough.Store(true)
	for range 5 {
		testenv.Eventually(t, "a transaction", func() bool { return inside.Load() > 0 })
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		_, err := r.bus.Dispatch(ctx, pay{})
		cancel()
		r.must(err)
	}
}
