package messenger

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"
)

// HandleBatch registers a handler that takes up to size messages at a time, or
// as many as arrived within wait of the first. It returns an error for each
// message, in order, or nil if all succeeded. Each message is then retried or
// done on its own.
//
// Middleware runs for each message, around the shared call. [BatchFrom] gives
// the handler its envelopes.
func HandleBatch[M Message](b *Bus, size int, wait time.Duration, handle func(context.Context, []M) []error, options ...HandlerOption) {
	h := typed[M]()
	h.BatchSize, h.BatchWait = max(size, 1), wait
	h.runBatch = func(ctx context.Context, envelopes []*Envelope) []error {
		messages := make([]M, len(envelopes))
		for i, e := range envelopes {
			messages[i] = e.Message.(M)
		}
		return handle(ctx, messages)
	}
	b.register(h, reflect.ValueOf(handle), options)
}

// Batching says how many messages of a type a consumer should gather for
// [Bus.ReceiveAll], and for how long. The size is zero if it has no batch handler.
func (b *Bus) Batching(messageType string) (size int, wait time.Duration) {
	for _, h := range b.handlers.match(messageType) {
		if h.runBatch != nil && (size == 0 || h.BatchSize < size) {
			size, wait = h.BatchSize, h.BatchWait
		}
	}
	return size, wait
}

// Batched reports whether the running handler is a batch handler, for middleware
// that cannot wrap one.
func (e *Envelope) Batched() bool {
	c := e.running.Load()
	return c != nil && c.handler.runBatch != nil
}

type batchKey struct{}

// BatchFrom returns the envelopes of the messages that a batch handler was called for.
func BatchFrom(ctx context.Context) []*Envelope {
	envelopes, _ := ctx.Value(batchKey{}).([]*Envelope)
	return envelopes
}

// callBatch takes each envelope through its own middleware, in a goroutine of
// its own. Those that get through meet in the middle for one call of the handler.
func (b *Bus) callBatch(ctx context.Context, h *handler, envelopes []*Envelope) []error {
	var (
		errs     = make([]error, len(envelopes))
		arrived  = make([]bool, len(envelopes))
		results  = map[*Envelope]error{}
		answered = make(chan struct{})

		gathering, returning sync.WaitGroup
	)
	gathering.Add(len(envelopes))
	for i, e := range envelopes {
		accountFor := sync.OnceFunc(gathering.Done)
		returning.Go(func() {
			defer accountFor()
			errs[i] = b.call(ctx, h, e, func(context.Context, *Envelope) error {
				arrived[i] = true
				accountFor()
				<-answered
				return results[e]
			})
		})
	}
	gathering.Wait()

	var batch []*Envelope
	for i, e := range envelopes {
		if arrived[i] {
			batch = append(batch, e)
		}
	}
	for i, err := range runBatch(ctx, h, batch) {
		results[batch[i]] = err
	}
	close(answered)
	returning.Wait()
	return errs
}

// runBatch returns one error for each envelope, or none if all succeeded.
func runBatch(ctx context.Context, h *handler, batch []*Envelope) (errs []error) {
	if len(batch) == 0 {
		return nil
	}
	if deadline := latestDeadline(batch); !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, ErrTimeout)
		defer cancel()
	}

	var shared error
	defer func() {
		if shared != nil {
			errs = slices.Repeat([]error{shared}, len(batch))
		}
	}()
	defer recoverInto(&shared)
	c := &call{Context: context.WithValue(ctx, batchKey{}, batch), envelope: batch[0]}
	errs = h.runBatch(c, batch)
	c.stopHolding()
	if errs != nil && len(errs) != len(batch) {
		shared = fmt.Errorf("the batch handler returned %d results for %d messages", len(errs), len(batch))
	} else if errs == nil || slices.Contains(errs, nil) {
		shared = c.dispatchHeld(ctx)
	}
	return errs
}

// latestDeadline is when all of a batch have timed out, and zero if they never do.
func latestDeadline(batch []*Envelope) (latest time.Time) {
	for _, e := range batch {
		if deadline, _ := e.Deadline(); deadline.After(latest) {
			latest = deadline
		}
	}
	return latest
}
