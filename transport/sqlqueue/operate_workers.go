package sqlqueue

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A Worker is a process that holds a lease, as of its last renewal.
type Worker struct {
	ID                  int64
	Host, Pool, Version string
	PID                 int
	Queues              []string // in priority order, unless Weighted
	Weighted            bool
	Elsewhere           []string // the transports that it consumes from other stores
	Supervisor          bool
	transport.Status

	StartedAt, RenewedAt time.Time
	Stopping             bool // it has been asked to stop
	Silent               bool // it has not renewed for a whole lease
}

const (
	silent        = `renewed_at < after(now(), -lease)`
	workerColumns = `id, host, pool, version, pid, queues, weighted, elsewhere, supervisor, memory, handled, detail,
		seconds(started_at), seconds(renewed_at), stop, ` + silent
)

var (
	listWorkers = &statement{SQL: `
		SELECT ` + workerColumns + ` FROM messenger_workers WHERE voided < @gone AND pool <> @alerts ORDER BY host, pool, pid`}

	stopWorkers = &statement{SQL: `
		UPDATE messenger_workers SET stop = true
		WHERE stoppable AND voided < @gone AND @pool::text IN ('', pool)
		RETURNING ` + workerColumns}
)

// Workers lists the workers and supervisors of all hosts, by host, pool and pid.
func (s *Store) Workers(ctx context.Context) (workers []Worker, err error) {
	err = s.read(ctx, listWorkers.With(args{"gone": allTokens, "alerts": Alerts}).Each(collectWorkers(&workers)))
	return workers, err
}

// StopWorkers asks the stoppable workers of a pool to finish what they are
// running and leave, and returns them. With no pool it asks all.
func (s *Store) StopWorkers(ctx context.Context, pool string) (asked []Worker, err error) {
	if err := s.run(ctx, stopWorkers.With(args{"gone": allTokens, "pool": pool}).Each(collectWorkers(&asked))); err != nil {
		return nil, err
	}
	s.waker.wake("")
	return asked, nil
}

// AwaitWorkers returns once each of the workers has left or fallen silent.
func (s *Store) AwaitWorkers(ctx context.Context, workers []Worker) error {
	const pollEvery = 100 * time.Millisecond
	awaited := func(w Worker) bool {
		return !w.Silent && slices.ContainsFunc(workers, func(other Worker) bool { return other.ID == w.ID })
	}
	for {
		present, err := s.Workers(ctx)
		if err != nil || !slices.ContainsFunc(present, awaited) {
			return err
		}
		if !clock.Sleep(ctx, pollEvery) {
			return ctx.Err()
		}
	}
}

func collectWorkers(workers *[]Worker) func(sqldb.Row) error {
	return func(row sqldb.Row) error {
		var (
			w                 Worker
			queues, elsewhere []byte
			started, renewed  float64
		)
		err := row.Scan(&w.ID, &w.Host, &w.Pool, &w.Version, &w.PID, &queues, &w.Weighted, &elsewhere, &w.Supervisor,
			&w.Memory, &w.Handled, &w.Detail, &started, &renewed, &w.Stopping, &w.Silent)
		if err == nil {
			err = errors.Join(json.Unmarshal(queues, &w.Queues), json.Unmarshal(elsewhere, &w.Elsewhere))
		}
		w.StartedAt, w.RenewedAt = sqldb.Time(started), sqldb.Time(renewed)
		*workers = append(*workers, w)
		return err
	}
}
