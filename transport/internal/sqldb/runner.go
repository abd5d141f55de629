package sqldb

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"
)

// InPgx runs steps within a caller's transaction on db.
func InPgx(db DB, tx pgx.Tx) Runner { return pgxRunner{targetOf(db), tx} }

// InSQL runs steps within a caller's transaction on db. The driver need not be
// ours, so on PostgreSQL the steps must not have array arguments.
func InSQL(db DB, tx *sql.Tx) Runner { return sqlRunner{targetOf(db), tx} }

func targetOf(db DB) target { return target{db.Dialect(), db.Schema()} }

// pgxRunner sends all its steps in one round trip.
type pgxRunner struct {
	target
	conn interface {
		SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	}
}

func (r pgxRunner) Run(ctx context.Context, steps ...Step) error {
	var (
		batch pgx.Batch
		sent  = make([]Step, 0, len(steps))
	)
	for _, step := range steps {
		q := step.statement.compile(r.target)
		if q == nil {
			continue
		}
		values, err := q.bind(Postgres, step.args, time.Time{})
		if err != nil {
			return err
		}
		batch.Queue(q.text, values...)
		sent = append(sent, step)
	}

	results := r.conn.SendBatch(ctx, &batch)
	defer results.Close()
	for _, step := range sent {
		if err := readResult(results, step); err != nil {
			return err
		}
	}
	return results.Close()
}

func readResult(results pgx.BatchResults, step Step) error {
	if step.each == nil {
		tag, err := results.Exec()
		step.count(tag.RowsAffected())
		return err
	}
	rows, err := results.Query()
	if err != nil {
		return err
	}
	defer rows.Close()
	return step.consume(rows)
}

type sqlConn interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// sqlRunner runs its steps one by one.
type sqlRunner struct {
	target
	conn sqlConn
}

func (r sqlRunner) Run(ctx context.Context, steps ...Step) error {
	if r.dialect == SQLite {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Interrupting a SQLite statement would silently roll back its transaction.
		ctx = context.WithoutCancel(ctx)
	}
	now := time.Now()
	for _, step := range steps {
		if err := r.runOne(ctx, step, now); err != nil {
			return err
		}
	}
	return nil
}

func (r sqlRunner) runOne(ctx context.Context, step Step, now time.Time) error {
	q := step.statement.compile(r.target)
	if q == nil {
		return nil
	}
	values, err := q.bind(r.dialect, step.args, now)
	if err != nil {
		return err
	}
	if step.each == nil {
		result, err := r.conn.ExecContext(ctx, q.text, values...)
		if err != nil || step.changed == nil {
			return err
		}
		n, err := result.RowsAffected()
		step.count(n)
		return err
	}
	rows, err := r.conn.QueryContext(ctx, q.text, values...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return step.consume(rows)
}
