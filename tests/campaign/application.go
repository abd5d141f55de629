//go:build linux

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/sqltx"
	"github.com/messenger/messenger/tests/campaign/journal"
	"github.com/messenger/messenger/tests/internal/rig"
)

// The names that this program answers to.
const (
	appRole      = "campaign-app"
	producerRole = "campaign-producer"
)

var errAsTold = errors.New("failed as told")

// An application is what workers and producers have in common. Its config's
// folder is named for its host, and lies in the campaign's.
type application struct {
	*app.App
	pipe *os.File
	pid  int

	transactional messenger.Middleware
	transact      func(ctx context.Context, work func(context.Context) error) error
}

func newApplication(ctx context.Context, product *app.App) (a *application, err error) {
	a = &application{App: product, pid: os.Getpid()}
	if a.pipe, err = os.OpenFile(filepath.Join(a.Config.Dir, "..", journalPipe), os.O_WRONLY, 0); err != nil {
		return nil, err
	}
	if a.Store.IsSQLite() {
		db, err := rig.OpenDB(a.Config.Database)
		a.transactional = sqltx.TransactionalSQL(db)
		a.transact = func(ctx context.Context, work func(context.Context) error) error {
			return sqltx.RetrySQL(ctx, db, 1, sql.TxOptions{}, func(ctx context.Context, _ *sql.Tx) error { return work(ctx) })
		}
		return a, err
	}
	pool, err := pgxpool.New(ctx, a.Config.Database)
	a.transactional = sqltx.TransactionalPgx(pool)
	a.transact = func(ctx context.Context, work func(context.Context) error) error {
		return sqltx.RetryPgx(ctx, pool, 1, pgx.TxOptions{}, func(ctx context.Context, _ pgx.Tx) error { return work(ctx) })
	}
	return a, err
}

// record ends the process if the campaign has gone, so that none outlives it.
func (a *application) record(entries ...journal.Entry) {
	now := journal.Now()
	for i := range entries {
		entries[i].At, entries[i].PID, entries[i].Host = now, a.pid, filepath.Base(a.Config.Dir)
	}
	if err := journal.Write(a.pipe, entries...); err != nil {
		fmt.Fprintln(os.Stderr, "cannot write the journal:", err)
		os.Exit(1)
	}
}

func setUpHandlers(ctx context.Context, product *app.App) error {
	a, err := newApplication(context.WithoutCancel(ctx), product)
	if err == nil {
		messenger.Handle(a.Bus, a.handle)
	}
	return err
}

func (a *application) handle(ctx context.Context, t task) error {
	e := messenger.EnvelopeFrom(ctx)
	entry := journal.Entry{Kind: journal.Started, Message: t.Number, ID: idOf(e), Failures: e.Received.Failures, Crashes: e.Received.Crashes}
	a.record(entry)

	work := func(ctx context.Context, _ *messenger.Envelope) error { return a.perform(ctx, t, entry.Failures) }
	if t.Class == journal.Transactional {
		work = a.transactional(work)
	}
	err := work(ctx, e)

	switch {
	case err == nil:
		entry.Kind = journal.Done
	case errors.Is(err, errAsTold):
		entry.Kind = journal.Failed
	case ctx.Err() != nil:
		entry.Kind = journal.Interrupted
	default:
		entry.Kind, entry.Error = journal.Aborted, fmt.Sprintf("%.300s", err)
	}
	a.record(entry)
	return err
}

func (a *application) perform(ctx context.Context, t task, failures int) error {
	if t.Class == journal.Transactional {
		if err := write(ctx, `INSERT INTO campaign_effects VALUES ($1)`, t.Number); err != nil {
			return err
		}
		if a.Store.IsSQLite() {
			t.Work /= 10 // every other writer waits meanwhile
		}
	}
	if t.Work > 0 && !clock.Sleep(ctx, t.Work) {
		return context.Cause(ctx)
	}
	if failures < t.Fails {
		return errAsTold
	}
	return nil
}

// write runs a statement in the context's transaction.
func write(ctx context.Context, statement string, number int) (err error) {
	if tx := sqltx.PgxFrom(ctx); tx != nil {
		_, err = tx.Exec(ctx, statement, number)
	} else {
		_, err = sqltx.SQLFrom(ctx).ExecContext(ctx, statement, number)
	}
	return err
}

// idOf is zero for a duplicate, which has no id.
func idOf(e *messenger.Envelope) int64 {
	id, _ := strconv.ParseInt(e.ID(), 10, 64)
	return id
}
