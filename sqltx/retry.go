package sqltx

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// RetryPgx runs work in a transaction and commits it, in up to attempts tries:
// again after a deadlock, a serialisation failure or a lock timeout. Any other
// error ends it, and a commit that got no answer is never repeated.
//
// Dispatches with work's context join the transaction. If ctx already has a
// transaction, work runs once inside that one, which only its owner can retry.
func RetryPgx(ctx context.Context, pool *pgxpool.Pool, attempts int, options pgx.TxOptions, work func(context.Context, pgx.Tx) error) error {
	return retry(ctx, pgxDatabase{pool, options}, attempts, func(ctx context.Context) error { return work(ctx, PgxFrom(ctx)) })
}

// RetrySQL is [RetryPgx] for package database/sql, and also tries again when
// SQLite is busy. There a transaction that is not read-only waits for the write
// lock as it begins, for as long as ctx lasts.
func RetrySQL(ctx context.Context, db *sql.DB, attempts int, options sql.TxOptions, work func(context.Context, *sql.Tx) error) error {
	return retry(ctx, sqlDatabase{db, options}, attempts, func(ctx context.Context) error { return work(ctx, SQLFrom(ctx)) })
}

func retry(ctx context.Context, d database, attempts int, work func(context.Context) error) error {
	if messenger.TransactionFrom(ctx) != nil {
		return within(ctx, d, work)
	}
	pause := 10 * time.Millisecond
	for attempt := 1; ; attempt++ {
		err := once(ctx, d, work)
		if !sqlqueue.Transient(err) {
			return err
		}
		if attempt >= attempts {
			return fmt.Errorf("gave up after attempt %d: %w", attempt, err)
		}
		if !clock.Sleep(ctx, pause/2+rand.N(pause/2)) {
			return fmt.Errorf("%w after: %w", context.Cause(ctx), err)
		}
		pause = min(2*pause, time.Second)
	}
}

func once(ctx context.Context, d database, work func(context.Context) error) error {
	tx, err := d.begin(ctx, ctx)
	if err != nil {
		return fmt.Errorf("cannot begin a transaction: %w", err)
	}
	defer tx.end()
	if err := work(messenger.WithTransaction(ctx, tx.stamp)); err != nil {
		return err
	}
	return tx.finish(func(context.Context) error { return nil })
}
