package sqlqueue

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// allTokens, once voided, marks a worker as gone.
const allTokens int64 = math.MaxInt64

const (
	// unclaimed ends a row's claim.
	unclaimed = `worker = NULL, token = NULL, delivered_at = NULL`
	// sharesTheCrash is true of a row that has had a crash of its own, and now one that may
	// be another's. Its dead letter must go on naming the first.
	sharesTheCrash = `(lone_crashes > 0 AND @lone_crashes::bigint = 0)`
	// expired is true of a worker that has been silent for a lease in which others got through.
	// It goes by the last beat, not the clock: a reaper may itself have waited out an outage.
	expired = `EXISTS (SELECT 1 FROM messenger_heartbeat AS h
		WHERE h.id = 1 AND greatest(renewed_at, h.steady_since) < after(h.beat_at, -lease))`
)

var (
	expiredWorkers = &statement{SQL: `SELECT id FROM messenger_workers WHERE (` + expired + `) OR voided = @gone AND renewed_at < after(now(), -lease)`}

	// A worker claims and passes turns on under asWorker, and so never while
	// someone takes its rows back. A row lock would turn every empty poll into a write.
	asWorker   = &statement{Postgres: `SELECT pg_advisory_xact_lock_shared(@worker::bigint)`}
	lockWorker = &statement{Postgres: `SELECT pg_advisory_xact_lock(@worker::bigint)`}

	// voidTokens stops claims that are still on their way.
	voidTokens = &statement{SQL: `
		UPDATE messenger_workers SET voided = greatest(voided, @to)
		WHERE id = @worker AND (NOT @if_expired OR voided = @to OR ` + expired + `)
		RETURNING host, queues`}

	// findHeld needs no index on worker, which would slow every claim: a claim
	// leaves its row where it was, among the due ones and as a rule near the front.
	findHeld = &statement{SQL: `
		SELECT id FROM (
			SELECT id, worker, token FROM messenger_messages
			WHERE queue_name = @queue AND NOT parked AND available_at <= after(now(), 60)
			ORDER BY available_at, id LIMIT @window
		) AS front
		WHERE worker = @worker AND token BETWEEN @from AND @to`}

	// releaseHeld checks the holder again, so a message that was settled
	// meanwhile stays settled, and a worker that has come back keeps its rows.
	releaseHeld = &statement{SQL: `
		UPDATE messenger_messages SET ` + unclaimed + `,
			crashes = crashes + @crashes, lone_crashes = lone_crashes + @lone_crashes,
			history = history || CASE WHEN ` + sharesTheCrash + ` THEN '' ELSE @attempt::text END,
			last_error = CASE WHEN ` + sharesTheCrash + ` OR @cause::text = '' THEN last_error ELSE @cause END
		WHERE id = ANY(@ids) AND worker = @worker AND token BETWEEN @from AND @to
		  AND NOT EXISTS (SELECT 1 FROM messenger_workers WHERE id = @worker AND voided < @to)`}

	deleteGoneWorker = &statement{SQL: `DELETE FROM messenger_workers WHERE id = @worker AND voided = @to`}
)

// A takeBack frees the rows that a worker claimed with a range of tokens.
type takeBack struct {
	worker    int64
	from, to  int64
	ifExpired bool
	crash     string // what to record of it; empty costs the messages nothing
}

// Release frees the messages of a worker whose process has ended, and returns
// their number. With a cause, the end counts against them as a crash.
func (s *Store) Release(ctx context.Context, worker int64, cause string) (int64, error) {
	return s.takeBack(ctx, takeBack{worker: worker, to: allTokens, crash: cause})
}

// reapAfterRenewals needs no leader: of two workers that reap the same one, the second finds nothing.
func (l *lease) reapAfterRenewals(ctx context.Context, renewed <-chan struct{}) {
	for {
		select {
		case <-renewed:
		case <-ctx.Done():
			return
		}
		if err := l.store.reap(ctx); err != nil && ctx.Err() == nil {
			l.store.log.Warn("cannot free the messages of dead workers; trying again", "error", err)
		}
	}
}

func (s *Store) reap(ctx context.Context) error {
	var dead []int64
	if err := s.read(ctx, expiredWorkers.With(args{"gone": allTokens}).Each(sqldb.Collect(&dead))); err != nil {
		return err
	}
	for _, worker := range dead {
		const cause = "the worker stopped renewing its lease: it crashed, froze or was cut off"
		freed, err := s.takeBack(ctx, takeBack{worker: worker, to: allTokens, ifExpired: true, crash: cause})
		if err != nil {
			return err
		}
		if freed > 0 {
			s.log.Warn("freed the messages of a worker that stopped renewing its lease", "messages", freed)
		}
	}
	return nil
}

// voidUnanswered frees the rows of a claim that may have committed, though its reply was lost.
func (l *lease) voidUnanswered(ctx context.Context) error {
	token := l.unanswered.Load()
	if token == 0 {
		return nil
	}
	_, err := l.store.takeBack(ctx, takeBack{worker: l.worker.ID, from: token, to: token})
	if err == nil && l.unanswered.CompareAndSwap(token, 0) {
		l.cursors.rewind(l.worker.Queues, top)
	}
	return err
}

func (s *Store) takeBack(ctx context.Context, t takeBack) (freed int64, err error) {
	var host, queuesJSON string
	a := args{"worker": t.worker, "from": t.from, "to": t.to, "if_expired": t.ifExpired}
	err = s.run(ctx, lockWorker.With(a), voidTokens.With(a).Into(&host, &queuesJSON))
	if err != nil || queuesJSON == "" {
		return 0, err // it has left, or has renewed after all
	}
	var queues []string
	if err := json.Unmarshal([]byte(queuesJSON), &queues); err != nil {
		return 0, err
	}

	// The front comes first, so that a long backlog does not hold up the usual case.
	for _, window := range []int64{20_000, math.MaxInt64} {
		ids, err := s.findHeld(ctx, t, queues, window)
		if err != nil {
			return freed, err
		}
		if len(ids) == 0 {
			continue
		}
		lone := len(ids) == 1 && freed == 0
		if err := s.run(ctx, lockWorker.With(a), t.release(ids, host, lone).Count(&freed)); err != nil {
			return freed, err
		}
		s.waker.wake(queues...)
	}
	if t.to == allTokens {
		err = s.run(ctx, deleteGoneWorker.With(a))
	}
	return freed, err
}

func (s *Store) findHeld(ctx context.Context, t takeBack, queues []string, window int64) (ids []int64, err error) {
	for _, queue := range queues {
		a := args{"queue": queue, "window": window, "worker": t.worker, "from": t.from, "to": t.to}
		if err := s.read(ctx, findHeld.With(a).Each(sqldb.Collect(&ids))); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (t takeBack) release(ids []int64, host string, lone bool) step {
	a := args{
		"ids": ids, "worker": t.worker, "from": t.from, "to": t.to,
		"crashes": 0, "lone_crashes": 0, "attempt": "", "cause": "",
	}
	if t.crash != "" {
		crash := transport.History{}.With(transport.Attempt{At: time.Now().UTC(), Host: host, Error: t.crash})
		a["crashes"], a["attempt"], a["cause"] = 1, encodeHistory(crash), lastError(crash)
		if lone {
			a["lone_crashes"] = 1
		}
	}
	return releaseHeld.With(a)
}
