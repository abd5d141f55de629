package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// TransactionalPgx runs each handler in a transaction, which [PgxFrom] returns.
// The handler's writes, the messages that it dispatches and the record that it
// has run commit together, so its effects on that database happen exactly once.
// An error or a panic rolls back. The handler must not end the transaction itself.
//
// The pool must be on the database that holds the messages.
func TransactionalPgx(pool *pgxpool.Pool) messenger.Middleware {
	return transactional(pgxDatabase{pool: pool})
}

// TransactionalSQL is [TransactionalPgx] for package database/sql, with
// [SQLFrom]. On SQLite such handlers run one at a time.
func TransactionalSQL(db *sql.DB) messenger.Middleware {
	return transactional(sqlDatabase{db: db})
}

func transactional(d database) messenger.Middleware {
	return func(next messenger.HandlerFunc) messenger.HandlerFunc {
		return func(ctx context.Context, e *messenger.Envelope) error {
			if err := checkFenceable(e); err != nil {
				return err
			}
			if messenger.TransactionFrom(ctx) != nil {
				return within(ctx, d, func(ctx context.Context) error { return next(ctx, e) })
			}
			tx, err := beginFor(ctx, d, e)
			if err != nil {
				return err
			}
			defer tx.end()
			if err := next(messenger.WithTransaction(ctx, tx.stamp), e); err != nil {
				return postponeIfLost(ctx, tx, e, err)
			}
			return commitFor(ctx, tx, e)
		}
	}
}

func checkFenceable(e *messenger.Envelope) error {
	if e.Batched() {
		return errors.New("a batch handler cannot be transactional, as each message would need a transaction of its own: " +
			"take the middleware off it, and call sqltx.RetryPgx or RetrySQL inside")
	}
	if e.Received == nil {
		return nil
	}
	switch e.Received.Transport.Store.(type) {
	case *sqlqueue.Store, testStore:
		return nil
	}
	return fmt.Errorf("transport %q cannot record a message as handled within a transaction: "+
		"route it to a SQL transport, or take the transactional middleware off its handler", e.Received.Transport.Name)
}

// outagePause keeps a message from spinning while the application's connections are down.
const outagePause = time.Second

// beginFor postpones a message that cannot get its transaction soon, so that
// waiting neither counts as a failure nor uses up the handler's timeout.
func beginFor(ctx context.Context, d database, e *messenger.Envelope) (*transaction, error) {
	wait := ctx
	if e.Received != nil {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, patience(e))
		defer cancel()
	}
	tx, err := d.begin(ctx, wait)
	if err == nil {
		return tx, nil
	}
	err = fmt.Errorf("cannot begin the handler's transaction: %w", err)
	switch {
	case e.Received == nil:
	case wait.Err() != nil:
		err = &messenger.Advice{Kind: messenger.AdvisePostpone, Err: err}
	case sqlqueue.Outage(err):
		err = &messenger.Advice{Kind: messenger.AdvisePostpone, Delay: outagePause, Err: err}
	}
	return nil, err
}

func patience(e *messenger.Envelope) time.Duration {
	const least, most = 250 * time.Millisecond, 10 * time.Second // the least is time to connect
	if deadline, ok := e.Deadline(); ok {
		return min(max(time.Until(deadline)/10, least), most)
	}
	return most
}

// commitFor postpones a message whose commit got no answer. The next delivery
// finds the handler on record if it went through, and runs it again if not.
func commitFor(ctx context.Context, tx *transaction, e *messenger.Envelope) error {
	err := tx.finish(func(ctx context.Context) error { return markHandled(ctx, tx, e) })
	if _, committing := errors.AsType[commitError](err); committing && e.Received != nil && (sqlqueue.Outage(err) || idledOut(err)) {
		return &messenger.Advice{Kind: messenger.AdvisePostpone, Err: err}
	}
	return postponeIfLost(ctx, tx, e, err)
}

// idledOut is true when a frozen process or a silent network outlasts the bound that markHandled sets.
func idledOut(err error) bool {
	const idleInTransaction = "25P03"
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == idleInTransaction
}

// postponeIfLost keeps an outage in the middle of a transaction from counting as a failure.
func postponeIfLost(ctx context.Context, tx *transaction, e *messenger.Envelope, err error) error {
	if err != nil && e.Received != nil && (sqlqueue.Unwritable(err) || disconnected(ctx, tx, err)) {
		return &messenger.Advice{Kind: messenger.AdvisePostpone, Delay: outagePause, Err: err}
	}
	return err
}

// disconnected asks the transaction, as err may be about another server. A statement
// whose context ends also breaks the connection, but that is the handler's own doing.
func disconnected(ctx context.Context, tx *transaction, err error) bool {
	cutShort := ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, pgconn.ErrConnClosed)
	if cutShort || !sqlqueue.Outage(err) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, endTimeout)
	defer cancel()
	return sqlqueue.Outage(tx.exec(ctx, `SELECT 1`))
}

// markHandled fails if the message has gone to another worker.
func markHandled(ctx context.Context, tx *transaction, e *messenger.Envelope) error {
	if e.Received == nil {
		return nil
	}
	joined, err := tx.Join(e.Received.Transport.Store)
	if queue, fences := joined.(*sqlqueue.Tx); fences {
		err = queue.MarkHandled(ctx, e.Received.Delivery, e.Handler())
	}
	if err != nil {
		return fmt.Errorf("the handler's transaction was rolled back: %w", err)
	}
	return nil
}
