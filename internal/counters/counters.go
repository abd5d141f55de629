// Package counters counts a bus's events in memory, and adds them to the
// database every few seconds. The dashboard's charts and /metrics read them there.
package counters

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const (
	flushAfter   = 3 * time.Second
	flushTimeout = 10 * time.Second
	// closeTimeout is all that a database that is away may delay an exit.
	closeTimeout = time.Second
)

// A Store keeps counts.
type Store interface {
	AddCounts(ctx context.Context, counts map[sqlqueue.Series]*sqlqueue.Counts) error
}

// A Recorder has no goroutine and no timer while nothing happens.
type Recorder struct {
	store Store
	log   *slog.Logger

	open    context.Context // ends a little after Close is called
	abandon context.CancelFunc
	turn    sync.Mutex // held during a flush

	mu      sync.Mutex
	pending map[sqlqueue.Series]*sqlqueue.Counts
	timer   *time.Timer // set while anything is pending
}

// New returns a recorder that is yet to be given to [messenger.Bus.Observe].
func New(store Store, log *slog.Logger) *Recorder {
	r := &Recorder{store: store, log: log}
	r.open, r.abandon = context.WithCancel(context.Background())
	return r
}

// Observe counts an event.
func (r *Recorder) Observe(_ context.Context, event messenger.Event) {
	var c sqlqueue.Counts
	switch event.Kind {
	case messenger.MessageHandled:
		c.Handled, c.HandlerSeconds, c.WaitSeconds = 1, event.Took.Seconds(), waitOf(&event).Seconds()
	case messenger.MessageFailed:
		c.Failed, c.HandlerSeconds, c.WaitSeconds = 1, event.Took.Seconds(), waitOf(&event).Seconds()
	case messenger.MessageDead:
		c.Dead = 1
	case messenger.MessageSuperseded:
		c.Superseded = 1
	case messenger.MessageDuplicate:
		c.Duplicate = 1
	default:
		return
	}
	r.add(sqlqueue.Series{Transport: event.Transport, Type: event.Envelope.MessageType()}, c)
}

// waitOf is zero where the store does not say when the message was due.
func waitOf(event *messenger.Event) time.Duration {
	received := event.Envelope.Received
	if received == nil || received.DueAt.IsZero() {
		return 0
	}
	due := received.DueAt
	if due.Before(received.CreatedAt) { // it was dispatched for a time already past
		due = received.CreatedAt
	}
	return max(time.Since(due)-event.Took, 0)
}

func (r *Recorder) add(series sqlqueue.Series, c sqlqueue.Counts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.pending[series]
	if counts == nil {
		counts = r.begin(series)
	}
	counts.Add(c)
}

func (r *Recorder) begin(series sqlqueue.Series) *sqlqueue.Counts {
	if r.timer == nil {
		r.pending, r.timer = map[sqlqueue.Series]*sqlqueue.Counts{}, time.AfterFunc(flushAfter, r.flush)
	}
	// A broker's message may have any bytes for a type, and they may share the memory of its body.
	series.Type = strings.Clone(transport.CleanText(series.Type, 4*transport.MaxName))
	if r.pending[series] == nil && len(r.pending) >= sqlqueue.MaxSeries {
		series.Type = sqlqueue.OtherTypes
	}
	if r.pending[series] == nil {
		r.pending[series] = new(sqlqueue.Counts)
	}
	return r.pending[series]
}

// flush keeps for the next time what it could not write.
func (r *Recorder) flush() {
	r.turn.Lock()
	defer r.turn.Unlock()
	counts := r.take()
	if len(counts) == 0 || r.open.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.open, flushTimeout)
	defer cancel()
	if err := r.store.AddCounts(ctx, counts); err != nil {
		r.log.Debug("cannot write the counters", "error", err) // the worker itself reports an outage
		for series, c := range counts {
			r.add(series, *c)
		}
	}
}

func (r *Recorder) take() map[sqlqueue.Series]*sqlqueue.Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
	counts := r.pending
	r.pending, r.timer = nil, nil
	return counts
}

// Close writes what is pending. Counts are not worth failing an exit for, so it returns no error.
func (r *Recorder) Close() error {
	defer time.AfterFunc(closeTimeout, r.abandon).Stop()
	r.flush()
	r.abandon()
	r.take()
	return nil
}
