package sqlqueue

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// An openTransaction is an application's, with messages in it. Notifying from
// within would make all such commits queue up, so we watch for its end from outside.
type openTransaction struct {
	queues []string
	since  time.Time
}

// endedTransactions needs no status on SQLite: getting the write lock, which
// running it takes, shows that they have ended.
var endedTransactions = &statement{
	Postgres: `SELECT id FROM unnest(@ids::bigint[]) AS id WHERE txid_status(id) IS DISTINCT FROM 'in progress'`,
	SQLite:   `SELECT value FROM json_each(@ids)`,
}

// after wakes queues once the transaction with this id has ended.
func (w *waker) after(id int64, queues []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped.Err() != nil {
		return
	}
	if known := w.open[id]; known != nil {
		queues = slices.Compact(slices.Sorted(slices.Values(append(queues, known.queues...))))
	}
	w.open[id] = &openTransaction{queues: queues, since: time.Now()}
	if !w.watching {
		w.watching = true
		w.workers.Go(w.watch)
	}
}

// watch looks often while a transaction is young, and less as they all grow old.
func (w *waker) watch() {
	for pause := wakeGap; pause > 0; pause = w.wakeEnded() {
		if !clock.Sleep(w.stopped, pause) {
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, tx := range w.open {
				for _, queue := range tx.queues {
					w.owed[queue] = true
				}
			}
			return
		}
	}
}

// wakeEnded returns how long to pause before looking again, or zero if nothing is open.
func (w *waker) wakeEnded() time.Duration {
	w.mu.Lock()
	ids, asked := slices.Collect(maps.Keys(w.open)), time.Now()
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(w.stopped, time.Minute)
	defer cancel()
	var ended []int64
	if err := w.db.Run(ctx, endedTransactions.With(args{"ids": ids}).Each(sqldb.Collect(&ended))); err != nil {
		ended = ids // polling makes up for a wake-up that comes too soon
	}

	var queues []string
	defer func() { w.wake(queues...) }()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ended {
		queues = append(queues, w.open[id].queues...)
		if w.open[id].since.Before(asked) {
			delete(w.open, id)
		}
	}
	if w.watching = len(w.open) > 0; !w.watching {
		return 0
	}
	youngest := time.Second
	for _, tx := range w.open {
		youngest = min(youngest, time.Since(tx.since))
	}
	return 2*wakeGap + youngest/100
}
