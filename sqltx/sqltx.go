// Package sqltx dispatches and handles messages inside an application's own
// database transactions.
//
//	bus.Dispatch(ctx, OrderPlaced{ID: id}, sqltx.Pgx(tx))
//	messenger.Handle(bus, transfer, messenger.With(sqltx.TransactionalPgx(pool)))
package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Pgx is a stamp with which a message exists if and only if tx commits. A
// transport that cannot join tx refuses the dispatch.
func Pgx(tx pgx.Tx) messenger.Transaction {
	switch value := reflect.ValueOf(tx); {
	case tx == nil, value.Kind() == reflect.Pointer && value.IsNil():
		tx = nil
	case !value.Comparable(): // an application's wrapper
		tx = &struct{ pgx.Tx }{tx}
	}
	return pgxStamp{tx: tx}
}

// SQL is [Pgx] for package database/sql, on PostgreSQL or SQLite.
func SQL(tx *sql.Tx) messenger.Transaction { return sqlStamp{tx: tx} }

// PgxFrom returns the transaction that [TransactionalPgx] or [RetryPgx] began, or nil.
func PgxFrom(ctx context.Context) pgx.Tx {
	s, _ := messenger.TransactionFrom(ctx).(pgxStamp)
	return s.tx
}

// SQLFrom returns the transaction that [TransactionalSQL] or [RetrySQL] began, or nil.
func SQLFrom(ctx context.Context) *sql.Tx {
	s, _ := messenger.TransactionFrom(ctx).(sqlStamp)
	return s.tx
}

// A stamp is a transaction of either driver.
type stamp interface {
	messenger.Transaction
	exec(ctx context.Context, statement string) error
}

type localStamp struct{}

func (localStamp) StampName() string { return "transaction" }
func (localStamp) Local()            {}

type pgxStamp struct {
	localStamp
	tx pgx.Tx
	on *pgxpool.Pool // if this package began it
}

func (s pgxStamp) Join(store transport.Store) (transport.Sender, error) {
	return join(store, s.tx == nil, func(queue *sqlqueue.Store) *sqlqueue.Tx { return queue.InPgx(s.tx) })
}

func (s pgxStamp) exec(ctx context.Context, statement string) error {
	_, err := s.tx.Exec(ctx, statement)
	return err
}

type sqlStamp struct {
	localStamp
	tx *sql.Tx
	on *sql.DB // if this package began it
}

func (s sqlStamp) Join(store transport.Store) (transport.Sender, error) {
	return join(store, s.tx == nil, func(queue *sqlqueue.Store) *sqlqueue.Tx { return queue.InSQL(s.tx) })
}

// exec cannot be interrupted, which on SQLite might end the whole transaction.
func (s sqlStamp) exec(_ context.Context, statement string) error {
	_, err := s.tx.Exec(statement)
	return err
}

// A testStore takes part in any transaction, as that of package messengertest does.
type testStore interface {
	JoinAny() transport.Sender
}

func join(store transport.Store, isNil bool, in func(*sqlqueue.Store) *sqlqueue.Tx) (transport.Sender, error) {
	switch store := store.(type) {
	case testStore:
		return store.JoinAny(), nil
	case *sqlqueue.Store:
		if isNil {
			return nil, errors.New("the transaction is nil: begin one first, or leave the stamp out")
		}
		return in(store), nil
	}
	return nil, errors.New("its messages are not in our table, so they would be sent before the commit: " +
		"route the message to a SQL transport, or dispatch it after the commit")
}
