package sqlqueue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A Tx is the store as seen from an open transaction on its database. What it
// writes exists if and only if that transaction commits, and is as durable.
type Tx struct {
	store  *Store
	runner sqldb.Runner
	sql    *sql.Tx // nil with pgx
}

// InPgx returns the store within an application's transaction.
func (s *Store) InPgx(tx pgx.Tx) *Tx { return &Tx{store: s, runner: sqldb.InPgx(s.db, tx)} }

// InSQL returns the store within an application's transaction.
func (s *Store) InSQL(tx *sql.Tx) *Tx { return &Tx{store: s, runner: sqldb.InSQL(s.db, tx), sql: tx} }

var identifyTransaction = &statement{Postgres: `SELECT txid_current(), current_database()`}

// Send implements [transport.Sender].
func (t *Tx) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	rows, err := rowsOf(messages)
	if err != nil {
		return nil, err
	}
	in := newInsertion(rows, t.sql == nil)
	id, err := t.run(ctx, in.steps...)
	if err != nil {
		return nil, err
	}
	t.store.waker.after(id, queuesOf(rows))
	return in.receipts(), nil
}

// ErrNotHeld says that a worker has lost a message to another.
var ErrNotHeld = errors.New("this worker no longer holds the message")

var (
	markHandled = &statement{SQL: `
		UPDATE messenger_messages SET handled = handled || @handled::text WHERE id = @id AND token = @token`}
	// boundIdle ends the transaction of a process that freezes with the message's row locked.
	boundIdle = &statement{Postgres: `SELECT set_config('idle_in_transaction_session_timeout', '5s', true)`}
)

// MarkHandled records that a handler has succeeded for a delivery, or returns
// [ErrNotHeld]. Once that is committed no later delivery runs the handler, so
// what it wrote in this transaction happens exactly once. Commit at once after it.
func (t *Tx) MarkHandled(ctx context.Context, d *transport.Delivery, handler string) error {
	var held int64
	a := args{"id": idOf(d), "token": d.Token, "handled": encodeHandled([]string{handler}, nil)}
	if _, err := t.run(ctx, markHandled.With(a).Count(&held), boundIdle.With(nil)); err != nil || held == 1 {
		return err
	}
	return ErrNotHeld
}

// run returns the transaction's id, which is always zero on SQLite. It refuses
// a transaction on another database, whose rows no worker would ever see.
func (t *Tx) run(ctx context.Context, steps ...step) (id int64, err error) {
	if t.store.IsSQLite() {
		if err := t.readySQLite(ctx); err != nil {
			return 0, err
		}
		return 0, t.runner.Run(ctx, steps...)
	}
	if err := t.store.Ready(ctx); err != nil {
		return 0, err
	}
	var database string
	err = t.runner.Run(ctx, append([]step{identifyTransaction.With(nil).Into(&id, &database)}, steps...)...)
	if database != "" && database != *t.store.database.Load() {
		return 0, fmt.Errorf("the transaction is on database %q, not on %s: roll it back", database, t.store)
	}
	return id, err
}

// readySQLite stands in for [Store.Ready], which could wait for ever for the
// write lock that this very transaction holds.
func (t *Tx) readySQLite(ctx context.Context) error {
	s := t.store
	if t.sql == nil {
		return fmt.Errorf("the transaction is on PostgreSQL, not on %s", s)
	}
	if err := sqldb.CheckSameFile(ctx, s.db, t.sql); err != nil || s.database.Load() != nil {
		return err
	}
	found, err := s.inspect(ctx, t.runner.Run)
	switch {
	case err != nil:
		return err
	case found.version >= len(s.migrationFiles()) || s.options.ManualSetup:
		return s.Ready(ctx) // it will only read
	case !found.exist:
		const repeatable = 2 // see package migrations
		for _, file := range s.migrationFiles()[:repeatable] {
			if err := s.apply(ctx, t.sql, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// Atomically stores all that work sends, or nothing if it fails. Memory does not
// grow with the number of sends. On SQLite every other writer waits meanwhile.
func (s *Store) Atomically(ctx context.Context, work func(transport.Sender) error) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	defer s.waker.wake("")
	return s.db.Transact(ctx, func(tx sqldb.Runner) error { return work(ownTx{tx}) })
}

type ownTx struct{ sqldb.Runner }

func (t ownTx) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	rows, err := rowsOf(messages)
	if err != nil {
		return nil, err
	}
	in := newInsertion(rows, true)
	if err := t.Run(ctx, in.steps...); err != nil {
		return nil, err
	}
	return in.receipts(), nil
}
