package consumer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

// A task is what one runner runs: a message, or a batch of them.
type task struct {
	lane      *lane
	envelopes []*messenger.Envelope
	single    [1]*messenger.Envelope // saves allocating envelopes
	bytes     int
	claimedAt time.Time
	// verdict, if set, is the message's result, reached without running it.
	verdict error

	admitted bool // it counts toward the message limit

	batchSize int // zero unless it is for a batch handler
	batchWait time.Duration

	ctx           context.Context
	cancel        context.CancelCauseFunc
	interruptedAt time.Time
	stuck         bool
	// ended is set by whoever decides the outcome: the runner, or watch when it gives up.
	ended atomic.Bool
}

func newTask(l *lane, d *transport.Delivery) *task {
	t := &task{lane: l, bytes: len(d.Body), verdict: verdict(d, l.MaxCrashes)}
	t.single[0] = l.Open(d)
	t.envelopes = t.single[:]
	return t
}

func (t *task) batched() bool { return t.batchSize > 0 }

func (t *task) first() *transport.Delivery { return t.envelopes[0].Received.Delivery }

func (t *task) index(id string) int {
	return slices.IndexFunc(t.envelopes, func(e *messenger.Envelope) bool { return e.Received.ID == id })
}

func (t *task) tenureEnded() bool {
	return slices.ContainsFunc(t.envelopes, func(e *messenger.Envelope) bool {
		return e.Received.Tenure != nil && e.Received.Tenure.Err() != nil
	})
}

// interrupt cancels a running task's handler. The first cause stands.
func (t *task) interrupt(now time.Time, cause error) {
	if t.interruptedAt.IsZero() {
		t.interruptedAt = now
		t.cancel(cause)
	}
}
