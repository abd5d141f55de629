package main

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/app/brokers"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/sqltx"
)

// messengerContender is an application on package app, with a typed handler and
// the default settings. Its concurrency is 1 unless a workload's title gives one.
var messengerContender = contender{
	name: "messenger",
	role: ours,
	can:  onPostgres | onSQLite | consuming | keys | onBroker,
	open: openMessenger,
}

// A variation is how a workload has our contender depart from the defaults.
type variation struct {
	KeepHandled bool
	Transports  int  // messages are dealt out over so many; 0 means 1
	FailOnce    bool // the first attempt at each message fails
	Limit       int  // the worker stops after so many messages
	// Broker is the DSN of the transport, if it is not in the database.
	Broker string
}

const (
	messageType    = "bench"
	firstTransport = "async"
	countMessages  = "SELECT count(*) FROM messenger_messages" // dead letters too
)

func (message) MessageType() string { return messageType }

type messengerQueue struct {
	variation
	app        *app.App
	transports []string
	db         *sql.DB
	pool       *pgxpool.Pool // the application's own, for its transactions; nil on SQLite
}

func openMessenger(ctx context.Context, dsn string) (_ queue, err error) {
	q := &messengerQueue{transports: []string{firstTransport}}
	if err := json.Unmarshal([]byte(os.Getenv(variationVariable)), &q.variation); err != nil {
		return nil, err
	}
	for i := 1; i < q.Transports; i++ {
		q.transports = append(q.transports, firstTransport+strconv.Itoa(i))
	}
	if q.app, err = app.New(ctx, q.config(dsn), append(brokers.Options(), app.WithLogger(quietLogger()))...); err != nil {
		return nil, err
	}
	if _, err := q.app.Migrate(ctx); err != nil {
		return nil, err
	}
	if !isSQLite(dsn) {
		if q.pool, err = openPool(ctx, dsn); err != nil {
			return nil, err
		}
	}
	q.db, err = openDB(dsn)
	return q, err
}

func (q *messengerQueue) config(dsn string) *config.Config {
	c := &config.Config{Database: dsn, Routes: []config.Route{{Pattern: messageType, Transports: []string{firstTransport}}}}
	for _, name := range q.transports {
		t := config.Transport{Name: name, DSN: q.Broker}
		if q.KeepHandled {
			t.KeepHandled = 24 * time.Hour
		}
		c.Transports = append(c.Transports, t)
	}
	return c
}

// quietLogger pays for formatting all that is logged by default, but shows only errors.
func quietLogger() *slog.Logger {
	return slog.New(slog.NewMultiHandler(
		slog.NewTextHandler(io.Discard, nil),
		slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}),
	))
}

func (q *messengerQueue) dispatch(ctx context.Context, m message) error {
	if m.Mode == inTransaction || m.Mode == bareInsert {
		return pgx.BeginFunc(ctx, q.pool, func(tx pgx.Tx) error {
			err := q.dispatchIn(ctx, tx, m)
			time.Sleep(time.Until(time.UnixMicro(m.Sent)))
			return err
		})
	}
	_, err := q.app.Bus.Dispatch(ctx, m, q.stamps(m)...)
	return err
}

func (q *messengerQueue) dispatchIn(ctx context.Context, tx pgx.Tx, m message) error {
	if m.Mode == inTransaction {
		_, err := q.app.Bus.Dispatch(ctx, m, sqltx.Pgx(tx))
		return err
	}
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	const insert = "INSERT INTO messenger_messages (queue_name, type, body) VALUES ($1, $2, $3)"
	_, err = tx.Exec(ctx, insert, firstTransport, messageType, body)
	return err
}

func (q *messengerQueue) dispatchAll(ctx context.Context, batch []message) error {
	envelopes := make([]*messenger.Envelope, len(batch))
	for i, m := range batch {
		envelopes[i] = messenger.Wrap(m, q.stamps(m)...)
	}
	_, err := messenger.DispatchAll(ctx, q.app.Bus, envelopes)
	return err
}

func (q *messengerQueue) stamps(m message) (stamps []messenger.Stamp) {
	if m.Key != "" {
		stamps = append(stamps, messenger.InOrder(m.Key))
	}
	if m.Mode == delayed {
		stamps = append(stamps, messenger.DueAt(time.UnixMicro(m.Sent)))
	}
	if q.Transports > 1 {
		stamps = append(stamps, messenger.To(q.transports[m.Number%q.Transports]))
	}
	return stamps
}

var errFirstAttempt = errors.New("the first attempt fails")

func (q *messengerQueue) consume(ctx context.Context, concurrency int, handle func(message)) error {
	messenger.Handle(q.app.Bus, func(ctx context.Context, m message) error {
		if q.FailOnce && messenger.EnvelopeFrom(ctx).Attempt() == 1 {
			return errFirstAttempt
		}
		handle(m)
		return nil
	})
	if _, err := q.app.Consume(ctx, q.transports, app.Concurrency(cmp.Or(concurrency, 1)), app.Limit(q.Limit)); err != nil {
		return err
	}
	<-ctx.Done() // past its limit, the process still has requests to answer
	return nil
}

func (q *messengerQueue) pending(ctx context.Context) (count int, err error) {
	if q.Broker != "" {
		return q.pendingOnBroker(ctx)
	}
	err = q.db.QueryRowContext(ctx, countMessages).Scan(&count)
	return count, err
}
