package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/messengertest"
	"github.com/messenger/messenger/sqltx"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/sqlqueue"
)

var errDeclined = errors.New("declined")

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v; want one with %q", err, text)
	}
}

// Fault 18: a message dispatched in a transaction shows only once that commits, and never after a rollback.
func TestAMessageExistsOnlyIfItsTransactionCommits(t *testing.T) {
	eachDriver(t, func(r *rig) {
		for committed, commit := range []bool{false, true} {
			var stamp messenger.Transaction
			var end map[bool]func() error
			if ctx := r.Context(); r.pool != nil {
				tx, err := r.pool.Begin(ctx)
				r.must(err)
				stamp, end = sqltx.Pgx(tx), map[bool]func() error{true: func() error { return tx.Commit(ctx) }, false: func() error { return tx.Rollback(ctx) }}
			} else {
				tx, err := r.db.Begin()
				r.must(err)
				stamp, end = sqltx.SQL(tx), map[bool]func() error{true: tx.Commit, false: tx.Rollback}
			}
			_, err := r.bus.Dispatch(r.Context(), pay{}, stamp)
			before := r.count("messenger_messages")
			r.must(errors.Join(err, end[commit]()))
			if after := r.count("messenger_messages"); before != 0 || after != committed {
				r.Errorf("commit %v: %d messages before the end and %d after", commit, before, after)
			}
		}
	})
}

func TestWhichStoresJoin(t *testing.T) {
	t.Parallel()
	r, h := newRig(t, "sql-sqlite"), messengertest.New(t)
	type wrapper struct {
		pgx.Tx
		incomparable []int
	}
	for _, stamp := range []messenger.Transaction{sqltx.Pgx(nil), sqltx.SQL(nil), sqltx.Pgx((*wrapper)(nil))} {
		_, err := r.bus.Dispatch(t.Context(), pay{}, stamp)
		wantError(t, err, "the transaction is nil")
		_, err = stamp.Join(memory.New(memory.Options{}))
		wantError(t, err, "sent before the commit")
		_, err = h.Bus.Dispatch(t.Context(), pay{}, stamp)
		r.must(err)
	}
	_, err := messenger.DispatchAll(t.Context(), h.Bus, []pay{{}, {}}, sqltx.Pgx(wrapper{incomparable: []int{}}))
	r.must(err)
	if sent := messengertest.Sent[pay](h); len(sent) != 5 {
		t.Errorf("the harness recorded %d messages; want 5", len(sent))
	}
}

func TestRetryOutlivesADeadlock(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"pgx", "sql-postgres"} {
		r := newRig(t, kind)
		var bothHoldOne, done sync.WaitGroup
		bothHoldOne.Add(2)
		for first := range 2 {
			arrive := sync.OnceFunc(bothHoldOne.Done)
			done.Go(func() {
				err := r.inTransaction(func(ctx context.Context) error {
					const lock = "SELECT pg_advisory_xact_lock(%d)"
					err := errors.Join(exec(ctx, "SET LOCAL deadlock_timeout = '20ms'"), r.act(ctx), exec(ctx, fmt.Sprintf(lock, first)))
					arrive()
					bothHoldOne.Wait()
					return errors.Join(err, exec(ctx, fmt.Sprintf(lock, 1-first)))
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		done.Wait()
		r.wantActs(2)
	}
}

func TestRetryRepeatsOnlyTransientErrors(t *testing.T) {
	eachDriver(t, func(r *rig) {
		tries := 0
		err := r.inTransaction(func(ctx context.Context) error { tries++; return errors.Join(r.act(ctx), errDeclined) })
		if !errors.Is(err, errDeclined) || tries != 1 {
			r.Errorf("%d tries and %v; want one", tries, err)
		}
		tries = 0
		err = r.inTransaction(func(ctx context.Context) error {
			tries++
			if r.store.IsSQLite() {
				return writeWithoutWaiting(r)
			}
			return exec(ctx, `DO $$ BEGIN RAISE serialization_failure; END $$`)
		})
		if !sqlqueue.Transient(err) || tries != 3 {
			r.Errorf("%d tries and %v; want three", tries, err)
		}
		r.wantActs(0)
	})
}

func writeWithoutWaiting(r *rig) error {
	_, err := r.db.Exec(`PRAGMA busy_timeout = 0; INSERT INTO effects VALUES ('outside')`)
	return err
}

func TestOnSQLiteATransactionHasTheLockAndIsDurable(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sql-sqlite")
	const normal, full = 1, 2
	var during, after int
	r.must(sqltx.RetrySQL(t.Context(), r.db, 1, sql.TxOptions{}, func(_ context.Context, tx *sql.Tx) error {
		if err := writeWithoutWaiting(r); !sqlqueue.Transient(err) {
			t.Errorf("another writer got %v; want it kept out", err)
		}
		return tx.QueryRow("PRAGMA synchronous").Scan(&during)
	}))
	r.must(r.db.QueryRow("PRAGMA synchronous").Scan(&after))
	if during != full || after != normal {
		t.Errorf("synchronous was %d within and %d after", during, after)
	}
}

func TestOnSQLiteATransactionWaitsForAnotherWriter(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sql-sqlite")
	other, err := r.db.Begin()
	r.must(err)
	_, err = other.Exec(`CREATE TABLE holds_the_lock (id integer)`)
	r.must(err)
	time.AfterFunc(200*time.Millisecond, func() { _ = other.Rollback() })

	r.must(sqltx.RetrySQL(t.Context(), r.db, 1, sql.TxOptions{}, func(ctx context.Context, _ *sql.Tx) error { return r.act(ctx) }))
	r.wantActs(1)
}
