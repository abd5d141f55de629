package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// endTimeout bounds a commit or rollback, which the caller's context must not
// interrupt: that would leave the outcome unknown for nothing.
const endTimeout = 30 * time.Second

// A database is an application's connections, of either driver.
type database interface {
	// begin waits no longer than wait lasts. ctx is that of the work to come.
	begin(ctx, wait context.Context) (*transaction, error)
	// owns reports whether an open transaction may stand in for a new one.
	owns(messenger.Transaction) bool
}

// A transaction is one that this package began.
type transaction struct {
	stamp
	// finish runs last and commits, unless the transaction has ended meanwhile.
	finish func(last func(context.Context) error) error
	// end rolls back what was not committed.
	end func()
}

// A commitError is the failure of COMMIT itself.
type commitError struct{ error }

func (e commitError) Error() string { return "commit: " + e.error.Error() }
func (e commitError) Unwrap() error { return e.error }

func lastThenCommit(ctx context.Context, last, commit func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	if err := last(ctx); err != nil {
		return err
	}
	if err := commit(ctx); err != nil {
		return commitError{errors.Join(err, ctx.Err())}
	}
	return nil
}

type pgxDatabase struct {
	pool    *pgxpool.Pool
	options pgx.TxOptions
}

func (d pgxDatabase) owns(open messenger.Transaction) bool {
	s, ok := open.(pgxStamp)
	return ok && s.tx != nil && (s.on == nil || s.on == d.pool)
}

func (d pgxDatabase) begin(ctx, wait context.Context) (*transaction, error) {
	if d.pool == nil {
		return nil, errors.New("the pool is nil")
	}
	tx, err := d.pool.BeginTx(wait, d.options)
	if err != nil {
		return nil, err
	}
	return &transaction{
		stamp:  pgxStamp{tx: tx, on: d.pool},
		finish: func(last func(context.Context) error) error { return lastThenCommit(ctx, last, tx.Commit) },
		end: func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
			defer cancel()
			_ = tx.Rollback(ctx) // if it fails the connection is closed, which rolls back too
		},
	}, nil
}

type sqlDatabase struct {
	db      *sql.DB
	options sql.TxOptions
}

func (d sqlDatabase) owns(open messenger.Transaction) bool {
	s, ok := open.(sqlStamp)
	return ok && s.tx != nil && (s.on == nil || s.on == d.db)
}

func (d sqlDatabase) begin(ctx, wait context.Context) (*transaction, error) {
	if d.db == nil {
		return nil, errors.New("the *sql.DB is nil")
	}
	sqlite, err := isSQLite(wait, d.db)
	if err != nil {
		return nil, err
	}
	begin, intact := d.beginPlainly, func(*sql.Tx) error { return nil }
	if sqlite && !d.options.ReadOnly {
		begin, intact = d.beginOnSQLite, intactOnSQLite
	}
	tx, end, err := begin(wait)
	if err != nil {
		return nil, err
	}

	// As is the rule in database/sql, the context's end rolls back: work that
	// ignores it must not keep its locks. That stops once the work has succeeded.
	detach := context.AfterFunc(ctx, end)
	finish := func(last func(context.Context) error) error {
		if !detach() {
			return fmt.Errorf("the transaction was rolled back: %w", context.Cause(ctx))
		}
		if err := intact(tx); err != nil {
			return err
		}
		return lastThenCommit(ctx, last, func(ctx context.Context) error {
			defer context.AfterFunc(ctx, end)()
			return tx.Commit()
		})
	}
	return &transaction{stamp: sqlStamp{tx: tx, on: d.db}, finish: finish, end: func() { detach(); end() }}, nil
}

// isSQLite asks the database, since a driver may be wrapped. PostgreSQL rounds where SQLite truncates.
func isSQLite(ctx context.Context, db *sql.DB) (sqlite bool, err error) {
	if _, isPgx := db.Driver().(*stdlib.Driver); !isPgx {
		err = db.QueryRowContext(ctx, `SELECT CAST(1.9 AS integer) = 1`).Scan(&sqlite)
	}
	return sqlite, err
}

// beginPlainly gives the transaction a context of its own, which outlives wait.
func (d sqlDatabase) beginPlainly(wait context.Context) (*sql.Tx, func(), error) {
	life, cancel := context.WithCancel(context.WithoutCancel(wait))
	detach := context.AfterFunc(wait, cancel)
	tx, err := d.db.BeginTx(life, &d.options)
	if !detach() {
		err = wait.Err()
	}
	if err != nil {
		cancel()
		return nil, nil, err
	}
	return tx, func() {
		defer time.AfterFunc(endTimeout, cancel).Stop()
		_ = tx.Rollback() // it may have ended already
		cancel()
	}, nil
}

func (d sqlDatabase) beginOnSQLite(wait context.Context) (*sql.Tx, func(), error) {
	tx, end, err := sqlqueue.BeginSQLite(wait, d.db)
	if err != nil {
		return nil, nil, err
	}
	if _, err := tx.Exec(`SAVEPOINT messenger_intact`); err != nil {
		end()
		return nil, nil, err
	}
	return tx, end, nil
}

// intactOnSQLite finds out whether an interrupted statement has rolled the
// transaction back, after which each further statement would commit by itself.
func intactOnSQLite(tx *sql.Tx) error {
	if _, err := tx.Exec(`RELEASE messenger_intact`); err != nil {
		return fmt.Errorf("the transaction ended early, as when a statement's error is ignored: %w", err)
	}
	return nil
}

// within runs work in the transaction that ctx already has. Its failure undoes
// only its own writes, as the outer work may choose to carry on.
func within(ctx context.Context, d database, work func(context.Context) error) (err error) {
	open := messenger.TransactionFrom(ctx)
	if !d.owns(open) {
		return errors.New("a transaction on other connections is already open: use the same ones, or dispatch with messenger.AfterHandler")
	}
	tx := open.(stamp)
	if err := tx.exec(ctx, `SAVEPOINT messenger_inner`); err != nil {
		return err
	}
	succeeded := false
	defer func() {
		if !succeeded {
			err = errors.Join(err, tx.exec(ctx, `ROLLBACK TO messenger_inner`))
		}
		if released := tx.exec(ctx, `RELEASE messenger_inner`); err == nil {
			err = released
		}
	}()
	err = work(ctx)
	succeeded = err == nil
	return err
}
