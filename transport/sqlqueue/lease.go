package sqlqueue

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	// renewAgainIn follows a renewal that failed.
	renewAgainIn = 500 * time.Millisecond
	// leaveTimeout bounds a worker's goodbye. If it fails, the lease runs out instead.
	leaveTimeout = 3 * time.Second
)

// A lease is one row of messenger_workers. Renewing that row keeps all of the
// worker's messages, however many they are.
type lease struct {
	store  *Store
	db     sqldb.DB // on connections that handlers cannot take
	worker transport.Worker

	token      atomic.Int64 // of the latest claim
	unanswered atomic.Int64 // the token of a claim that failed, and may hold rows
	held       atomic.Int64 // no fewer than the deliveries not yet settled, plus any claim under way
	left       atomic.Bool
	idle       atomic.Bool  // since the last claim, which found nothing, no wake-up has come
	reach      atomic.Int64 // see [nextOfKey]
	cursors    cursors

	foundWork chan struct{} // nudged by each claim that does
	renewing  chan struct{} // held while the row is renewed
	tenure    tenure
}

// Lease implements [transport.Store].
func (s *Store) Lease(worker transport.Worker) transport.Lease {
	l := &lease{store: s, db: s.db.Reserved(), worker: worker, foundWork: make(chan struct{}, 1), renewing: make(chan struct{}, 1)}
	l.cursors.turnedSlow = make(chan struct{}, 1)
	l.token.Store(1 + rand.Int64N(1<<62)) // far from any other lease's tokens
	return l
}

func (l *lease) Keep(ctx context.Context, notify func(transport.Notice)) error {
	var (
		running   sync.WaitGroup
		lookAgain = make(chan struct{}, 1)
		renewed   = make(chan struct{}, 1)
	)
	ctx, stop := context.WithCancel(ctx)
	if len(l.worker.Queues) > 0 {
		running.Go(func() { l.listen(ctx, notify, lookAgain) })
		running.Go(func() { l.lookBehind(ctx, notify) })
	}
	running.Go(func() { l.followOrders(ctx, notify, lookAgain) })
	running.Go(func() { l.reapAfterRenewals(ctx, renewed) })

	err := l.renewSteadily(ctx, func() {
		nudge(renewed)
		nudge(lookAgain)
	})
	stop()
	running.Wait()
	l.leave()
	return err
}

// renewSteadily sits out any outage. Only a fault in the set-up ends it early.
func (l *lease) renewSteadily(ctx context.Context, renewed func()) error {
	for failing := false; ; {
		started := time.Now()
		err := l.renew(ctx)
		pause := l.store.renewEvery() - time.Since(started) // a slow renewal must not put off the next
		if _, fatal := errors.AsType[*transport.SetupError](err); fatal {
			return err
		}
		switch {
		case ctx.Err() != nil:
		case err == nil:
			renewed()
		case !failing:
			l.store.log.Warn("cannot renew the lease; trying again", "error", err)
		}
		if failing = err != nil; failing {
			pause = min(l.store.renewEvery(), renewAgainIn)
		}
		if !clock.Sleep(ctx, pause) {
			return nil
		}
	}
}

func (l *lease) listen(ctx context.Context, notify func(transport.Notice), lookAgain chan<- struct{}) {
	l.store.db.Listen(ctx, channel, func(queue string) {
		queues := []string{queue}
		if queue == "" {
			queues = l.worthWaking(ctx)
			nudge(lookAgain)
		}
		for _, queue := range queues {
			if slices.Contains(l.worker.Queues, queue) {
				l.idle.Store(false)
				notify(transport.Notice{Kind: transport.Arrived, Queue: queue})
			}
		}
	})
}

// worthWaking narrows down a wake-up that names no queue, as none on SQLite
// does. Naming an earlier queue for nothing would hold up prefetched messages.
func (l *lease) worthWaking(ctx context.Context) []string {
	queues := l.worker.Queues
	if len(queues) == 1 || !l.store.IsSQLite() {
		return queues
	}
	var seen outlook
	if l.store.read(ctx, l.store.peek(queues, nil, &seen)) != nil {
		return queues
	}
	return slices.DeleteFunc(slices.Clone(queues), func(queue string) bool {
		wait, waiting := seen.waits[queue]
		return !waiting || wait > time.Minute
	})
}

var deleteWorker = &statement{SQL: `DELETE FROM messenger_workers WHERE id = @worker`}

func (l *lease) leave() {
	defer l.tenure.end()
	if l.store.database.Load() == nil {
		return // it never got as far as registering
	}
	l.left.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	var err error
	if l.held.Load() == 0 && l.unanswered.Load() == 0 {
		err = l.db.Run(ctx, deleteWorker.With(args{"worker": l.worker.ID}))
	} else {
		_, err = l.store.Release(ctx, l.worker.ID, "")
	}
	if err != nil {
		l.store.log.Warn("cannot give up the lease; it will run out instead", "error", err)
	}
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

var queueIsBusy = &statement{SQL: `
	SELECT (SELECT true FROM messenger_messages
	        WHERE queue_name = q.name AND NOT parked AND available_at <= now()
	          AND (token IS NOT NULL OR ` + claimable + `
	               AND NOT EXISTS (SELECT 1 FROM messenger_queues WHERE queue_name = q.name AND paused))
	        ORDER BY available_at LIMIT 1) IS NOT NULL
	FROM ` + queueList}

func (l *lease) Drained(ctx context.Context) (bool, error) {
	if len(l.worker.Queues) == 0 {
		return true, nil
	}
	var busy []bool
	a := args{}
	l.store.addQueueArgs(a, l.worker.Queues, nil)
	err := l.store.read(ctx, queueIsBusy.With(a).Each(sqldb.Collect(&busy)))
	return err == nil && !slices.Contains(busy, true), err
}
