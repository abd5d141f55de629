package sqlqueue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	// channel carries the names of queues with new messages. An empty payload
	// tells workers to look at everything, their orders too.
	channel = "messenger"

	// wakeGap is the least time between a process's wake-ups. On PostgreSQL all
	// commits that notify queue up behind one lock.
	wakeGap = 2 * time.Millisecond
	// wakeTimeout is short, as a lost wake-up costs no more than one poll.
	wakeTimeout = time.Second
)

// A waker coalesces wake-ups, always with one after the last of a burst.
type waker struct {
	db      sqldb.DB
	stopped context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	last  time.Time
	owed  map[string]bool
	timer *time.Timer // runs while any is owed

	open     map[int64]*openTransaction
	watching bool
}

func newWaker(db sqldb.DB) *waker {
	w := &waker{db: db, owed: map[string]bool{}, open: map[int64]*openTransaction{}}
	w.stopped, w.stop = context.WithCancel(context.Background())
	w.timer = time.AfterFunc(time.Hour, w.flush)
	w.timer.Stop()
	return w
}

// with wakes queues once commit has succeeded. If a wake-up is allowed now, it
// goes along in commit's own round trip.
func (w *waker) with(ctx context.Context, queues []string, commit func(wake ...step) error) error {
	all := w.takeTurn(queues)
	if all == nil {
		defer w.wake(queues...)
		return commit()
	}
	err := commit(sqldb.NotifyStep(channel, all))
	switch {
	case err != nil:
		w.wake(all...)
	case w.db.Dialect() == sqldb.SQLite:
		_ = w.db.Notify(ctx, channel, all) // polling makes up for it
	}
	return err
}

// takeTurn returns the queues along with all that are owed, or nil if it is too soon.
func (w *waker) takeTurn(queues []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.last) < wakeGap {
		return nil
	}
	return append(w.takeOwed(), queues...)
}

func (w *waker) takeOwed() []string {
	queues := slices.Collect(maps.Keys(w.owed))
	clear(w.owed)
	w.timer.Stop()
	w.last = time.Now()
	return queues
}

// wake wakes queues shortly. It leaves a gap in which a steady sender can take
// the wake-up along.
func (w *waker) wake(queues ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.owed) == 0 && len(queues) > 0 && w.stopped.Err() == nil {
		w.timer.Reset(time.Until(w.last.Add(wakeGap * 3 / 2)))
	}
	for _, queue := range queues {
		w.owed[queue] = true
	}
}

func (w *waker) flush() {
	w.mu.Lock()
	queues := w.takeOwed()
	w.mu.Unlock()
	if len(queues) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), wakeTimeout)
		defer cancel()
		_ = w.db.Notify(ctx, channel, queues) // polling makes up for it
	}
}

func (w *waker) close() {
	w.mu.Lock()
	w.stop()
	w.mu.Unlock()
	w.workers.Wait()
	w.flush()
}
