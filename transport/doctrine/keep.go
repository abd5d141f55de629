package doctrine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	// minLease leaves room for renewals that show only in whole seconds.
	minLease = 3 * time.Second
	// partingTime is how long a worker that leaves tries to release its rows.
	partingTime = 5 * time.Second
)

type lease struct {
	store  *Store
	worker transport.Worker
	skew   skew

	claiming  sync.Mutex
	cursors   map[string]*cursor
	leftToPHP map[string]bool // the types that have been logged
	lastToken atomic.Int64    // of the latest claim that has ended

	mu       sync.Mutex
	held     map[*transport.Delivery]holding
	returned map[string][]candidate
}

// Lease implements [transport.Store].
func (s *Store) Lease(worker transport.Worker) transport.Lease {
	return &lease{
		store: s, worker: worker, skew: skew{store: s},
		cursors: map[string]*cursor{}, leftToPHP: map[string]bool{},
		held: map[*transport.Delivery]holding{}, returned: map[string][]candidate{},
	}
}

// Keep implements [transport.Lease].
func (l *lease) Keep(ctx context.Context, notify func(transport.Notice)) error {
	listening, stop := context.WithCancel(ctx)
	var listener sync.WaitGroup
	defer listener.Wait()
	defer stop()
	if l.store.db.Dialect() == sqldb.Postgres {
		listener.Go(func() { l.listen(listening, notify) })
	}

	watch := &watch{lease: l, interval: l.interval()}
	ticker := time.NewTicker(watch.interval)
	defer ticker.Stop()
	for {
		err := l.beat(ctx, watch)
		if _, fatal := errors.AsType[*transport.SetupError](err); fatal {
			return err
		}
		if err != nil && ctx.Err() == nil {
			l.store.options.Log.Debug("could not keep the claims alive", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return l.leave(context.WithoutCancel(ctx))
		}
	}
}

func (l *lease) listen(ctx context.Context, notify func(transport.Notice)) {
	l.store.db.Listen(ctx, l.store.options.Table, func(payload string) {
		for _, queue := range l.worker.Queues {
			if payload == "" || payload == l.store.queue(queue).Name {
				notify(transport.Notice{Kind: transport.Arrived, Queue: queue})
			}
		}
	})
}

// interval is short enough for our lease, and for PHP's redeliver_timeout.
func (l *lease) interval() time.Duration {
	shortest := l.store.options.Lease
	for _, queue := range l.worker.Queues {
		shortest = min(shortest, l.store.queue(queue).RedeliverTimeout)
	}
	return max(shortest/3, 100*time.Millisecond)
}

func (l *lease) beat(ctx context.Context, w *watch) error {
	if err := l.store.ready(ctx); err != nil {
		return err
	}
	// With others to judge, even an empty write shows that they too could have written.
	if ids := l.heldIDs(); len(ids) > 0 || len(w.since) > 0 {
		args := sqldb.Args{"ids": ids, "worker": holderOf(l.worker.ID, 0).worker(), "clock": l.store.formatTime(time.Now())}
		if err := l.store.db.Reserved().Run(ctx, l.store.sql.renew.With(args)); err != nil {
			return err
		}
	}
	return errors.Join(w.patrol(ctx), l.skew.sample(ctx))
}

func (l *lease) heldIDs() []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	ids := make([]int64, 0, len(l.held))
	for _, h := range l.held {
		ids = append(ids, h.id)
	}
	return ids
}

func (l *lease) leave(ctx context.Context) error {
	l.claiming.Lock() // so that no claim is still on its way
	defer l.claiming.Unlock()
	if l.lastToken.Load() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, partingTime)
	defer cancel()
	_, err := l.store.release(ctx, l.worker.Queues, l.worker.ID, "")
	return err
}
