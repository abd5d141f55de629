package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

var riverContender = contender{name: "river", can: onPostgres | onSQLite | consuming, open: openRiver}

type riverQueue[Tx any] struct {
	driver   riverdriver.Driver[Tx]
	producer *river.Client[Tx]
}

type riverArgs message

func (riverArgs) Kind() string { return "bench" }

func openRiver(ctx context.Context, dsn string) (queue, error) {
	if isSQLite(dsn) {
		db, err := openSQLite(dsn)
		if err != nil {
			return nil, err
		}
		return newRiverQueue(ctx, riversqlite.New(db))
	}
	pool, err := openPool(ctx, dsn)
	if err != nil {
		return nil, err
	}
	return newRiverQueue(ctx, riverpgxv5.New(pool))
}

func newRiverQueue[Tx any](ctx context.Context, driver riverdriver.Driver[Tx]) (queue, error) {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: riverConfig().Logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	producer, err := river.NewClient(driver, riverConfig())
	return riverQueue[Tx]{driver: driver, producer: producer}, err
}

// riverConfig is for producers too, whose notifications FetchCooldown also spaces out.
func riverConfig() *river.Config {
	return &river.Config{
		FetchCooldown: time.Millisecond,
		Logger:        slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
}

func (q riverQueue[Tx]) dispatch(ctx context.Context, m message) error {
	_, err := q.producer.Insert(ctx, riverArgs(m), nil)
	return err
}

func (q riverQueue[Tx]) dispatchAll(ctx context.Context, batch []message) error {
	jobs := make([]river.InsertManyParams, len(batch))
	for i, m := range batch {
		jobs[i].Args = riverArgs(m)
	}
	_, err := q.producer.InsertManyFast(ctx, jobs)
	return err
}

func (q riverQueue[Tx]) consume(ctx context.Context, concurrency int, handle func(message)) error {
	config := riverConfig()
	config.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: cmp.Or(concurrency, 2000)}}
	config.Workers = river.NewWorkers()
	river.AddWorker(config.Workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		handle(message(job.Args))
		return nil
	}))
	client, err := river.NewClient(q.driver, config)
	if err != nil {
		return err
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	<-client.Stopped()
	return nil
}

// pending names the states so that River's index, not a scan of its completed jobs, can answer.
func (q riverQueue[Tx]) pending(ctx context.Context) (count int, err error) {
	const sql = `SELECT count(*) FROM river_job
		WHERE state IN ('available', 'cancelled', 'discarded', 'pending', 'retryable', 'running', 'scheduled')`
	err = q.driver.GetExecutor().QueryRow(ctx, sql).Scan(&count)
	return count, err
}
