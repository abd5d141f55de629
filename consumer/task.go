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
	lane       *lane
	deliveries []*transport.Delivery
	// envelopes are made at the start, so that the next claim does not wait for them.
	envelopes []*messenger.Envelope
	single    struct { // saves allocating the two
		delivery [1]*transport.Delivery
		envelope [1]*messenger.Envelope
	}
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
	t.deliveries = append(t.single.delivery[:0], d)
	return t
}

// open readies a task to run.
func (t *task) open(ctx context.Context) {
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.envelopes = t.single.envelope[:0]
	for _, d := range t.deliveries {
		t.envelopes = append(t.envelopes, t.lane.Open(d))
	}
}

func (t *task) batched() bool { return t.batchSize > 0 }

func (t *task) first() *transport.Delivery { return t.deliveries[0] }

func (t *task) index(id string) int {
	return slices.IndexFunc(t.deliveries, func(d *transport.Delivery) bool { return d.ID == id })
}

func (t *task) tenureEnded() bool {
	return slices.ContainsFunc(t.deliveries, func(d *transport.Delivery) bool { return d.Tenure != nil && d.Tenure.Err() != nil })
}

// interrupt cancels a running task's handler. The first cause stands.
func (t *task) interrupt(now time.Time, cause error) {
	if t.interruptedAt.IsZero() {
		t.interruptedAt = now
		t.cancel(cause)
	}
}
