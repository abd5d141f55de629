package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// bareContender is the least that storing a message can cost: an INSERT or a
// COPY, and no wake-up. Concurrent callers can beat it by sharing a statement.
var bareContender = contender{name: "bare-sql", role: limit, can: onPostgres, open: openBare}

const bareSchema = `
	CREATE TABLE IF NOT EXISTS bare (
		id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
		body         text NOT NULL,
		available_at timestamptz NOT NULL DEFAULT now()
	);
	CREATE INDEX IF NOT EXISTS bare_due ON bare (available_at, id)`

type bareQueue struct{ pool *pgxpool.Pool }

func openBare(ctx context.Context, dsn string) (queue, error) {
	pool, err := openPool(ctx, dsn)
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, bareSchema)
	return bareQueue{pool}, err
}

func (q bareQueue) dispatch(ctx context.Context, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	_, err = q.pool.Exec(ctx, "INSERT INTO bare (body) VALUES ($1)", body)
	return err
}

func (q bareQueue) dispatchAll(ctx context.Context, batch []message) error {
	_, err := q.pool.CopyFrom(ctx, pgx.Identifier{"bare"}, []string{"body"}, pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) {
		body, err := json.Marshal(batch[i])
		return []any{body}, err
	}))
	return err
}

func (bareQueue) consume(context.Context, int, func(message)) error { return errors.ErrUnsupported }

func (q bareQueue) pending(ctx context.Context) (count int, err error) {
	err = q.pool.QueryRow(ctx, "SELECT count(*) FROM bare").Scan(&count)
	return count, err
}
