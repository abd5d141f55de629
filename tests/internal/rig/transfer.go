package rig

import (
	"context"
	"database/sql"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "github.com/mattn/go-sqlite3"    // the driver "sqlite3"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/sqltx"
)

// A Transfer is a message, of type "transfer", that the transactional middleware
// handles. It moves Amount between two rows of accounts (id, balance). Between
// the two updates it does its Job.
type Transfer struct {
	From, To, Amount int
	Job              Job
}

// MessageType implements messenger.Message.
func (Transfer) MessageType() string { return "transfer" }

// OpenDB opens a site's database as an application would.
func OpenDB(dsn string) (*sql.DB, error) {
	if path, ok := strings.CutPrefix(dsn, "sqlite://"); ok {
		return sql.Open("sqlite3", path+"?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=60000")
	}
	return sql.Open("pgx", dsn)
}

func (h *handlers) handleTransfers(a *app.App) error {
	transactional, err := transactionalOn(a)
	if err != nil {
		return err
	}
	messenger.Handle(a.Bus, func(ctx context.Context, m Transfer) error {
		changes := map[int]int{m.From: -m.Amount}
		changes[m.To] += m.Amount
		first, second := min(m.From, m.To), max(m.From, m.To) // in one order, so that transfers do not deadlock
		if err := credit(ctx, first, changes[first]); err != nil {
			return err
		}
		if err := h.job(ctx, m.Job); err != nil {
			return err
		}
		return credit(ctx, second, changes[second])
	}, messenger.With(transactional))
	return nil
}

func transactionalOn(a *app.App) (messenger.Middleware, error) {
	if a.Store.IsSQLite() {
		db, err := OpenDB(a.Config.Database)
		return sqltx.TransactionalSQL(db), err
	}
	pool, err := pgxpool.New(context.Background(), a.Config.Database)
	return sqltx.TransactionalPgx(pool), err
}

func credit(ctx context.Context, account, amount int) (err error) {
	const statement = `UPDATE accounts SET balance = balance + $1 WHERE id = $2`
	if tx := sqltx.PgxFrom(ctx); tx != nil {
		_, err = tx.Exec(ctx, statement, amount, account)
	} else {
		_, err = sqltx.SQLFrom(ctx).ExecContext(ctx, statement, amount, account)
	}
	return err
}
