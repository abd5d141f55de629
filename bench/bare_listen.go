package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
)

// bareListener is the least time in which a table can pass a message on with a
// durable claim: an INSERT with a NOTIFY, and an UPDATE once that is heard.
var bareListener = contender{name: "bare-listen", role: limit, can: onPostgres | consuming, onlyIn: "latency", open: openBareListener}

type bareListening struct{ bareQueue }

func openBareListener(ctx context.Context, dsn string) (queue, error) {
	q, err := openBare(ctx, dsn)
	if err != nil {
		return nil, err
	}
	bare := q.(bareQueue)
	_, err = bare.pool.Exec(ctx, "ALTER TABLE bare ADD COLUMN IF NOT EXISTS claimed boolean")
	return bareListening{bare}, err
}

func (q bareListening) dispatch(ctx context.Context, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	_, err = q.pool.Exec(ctx, "INSERT INTO bare (body) VALUES ($1) RETURNING pg_notify('bare', '')", body)
	return err
}

func (q bareListening) consume(ctx context.Context, _ int, handle func(message)) error {
	conn, err := pgx.ConnectConfig(ctx, q.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, err = conn.Exec(ctx, "LISTEN bare"); err == nil; {
		if err = handleOne(ctx, conn, handle); errors.Is(err, pgx.ErrNoRows) {
			_, err = conn.WaitForNotification(ctx)
		}
	}
	return err
}

func handleOne(ctx context.Context, conn *pgx.Conn, handle func(message)) error {
	const claim = `
		UPDATE bare SET claimed = true
		WHERE ctid = (SELECT ctid FROM bare WHERE claimed IS NULL ORDER BY available_at, id LIMIT 1 FOR UPDATE SKIP LOCKED)
		RETURNING id, body::json`
	var (
		id int64
		m  message
	)
	if err := conn.QueryRow(ctx, claim).Scan(&id, &m); err != nil {
		return err
	}
	handle(m)
	_, err := conn.Exec(ctx, "DELETE FROM bare WHERE id = $1", id)
	return err
}
