package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

const (
	renewalsPerLease = 5

	crashCause = "its worker died, or lost its connection to Redis for a whole lease"
)

type lease struct {
	*Store
	consumer string
	queues   []string

	// taking is held from asking for entries until they are in held, so that
	// under it a pending entry that is not held is a stray.
	taking sync.Mutex
	unsure bool // a claim has failed, and may have left strays

	held broker.Holds[hold]
}

// A hold is an entry that is not yet settled.
type hold struct {
	*layout
	id string
}

// Lease implements [transport.Store].
func (s *Store) Lease(worker transport.Worker) transport.Lease {
	return &lease{
		Store: s, queues: worker.Queues,
		consumer: fmt.Sprintf("worker-%s-%d-lease%d", worker.Host, worker.ID, s.term.Milliseconds()),
	}
}

func (l *lease) run(ctx context.Context, s script, at *layout, args ...any) (any, error) {
	return l.client.run(ctx, s, at, l.consumer, args...)
}

// eachLayout sets each queue up and visits it. One that fails does not stop the others.
func (l *lease) eachLayout(ctx context.Context, visit func(*layout) error) (first error) {
	for _, name := range l.queues {
		first = cmp.Or(first, l.within(ctx, name, visit))
	}
	return first
}

func (l *lease) within(ctx context.Context, queue string, visit func(*layout) error) error {
	at, err := l.layouts.Of(queue)
	if err != nil {
		return err
	}
	if err = l.setUp(ctx, at); err == nil {
		err = visit(at)
	}
	if err != nil {
		l.checked.Delete(at) // the server may have come back empty
	}
	return l.client.explain(err)
}

func (l *lease) Keep(ctx context.Context, notify func(transport.Notice)) error {
	var listening sync.WaitGroup
	listening.Go(func() { l.listen(ctx, notify) })
	// After an outage everyone looks dead, so the others get a lease to show that they are not.
	var failedAt time.Time
	for live := true; live; live = clock.Sleep(ctx, l.term/renewalsPerLease) {
		asked := time.Now()
		if l.eachLayout(ctx, func(at *layout) error { return l.renew(ctx, at) }) != nil || time.Since(asked) > l.term/2 {
			failedAt = time.Now()
		} else if time.Since(failedAt) > l.term {
			_ = l.eachLayout(ctx, func(at *layout) error { return l.tidy(ctx, at) }) // claims report faults
		}
	}
	listening.Wait()
	return l.end(context.WithoutCancel(ctx))
}

// renew also hands back what a lost reply has left with us.
func (l *lease) renew(ctx context.Context, at *layout) error {
	pending, err := redigo.Strings(l.run(ctx, renewScript, at))
	if err != nil || len(pending) == 0 {
		return err
	}
	l.taking.Lock()
	defer l.taking.Unlock()
	return l.release(ctx, at, l.strays(at, pending))
}

// sweep is renew for a caller that has l.taking.
func (l *lease) sweep(ctx context.Context, at *layout) error {
	pending, err := redigo.Strings(l.run(ctx, renewScript, at))
	if err != nil {
		return err
	}
	return l.release(ctx, at, l.strays(at, pending))
}

func (l *lease) strays(at *layout, pending []string) (ids redigo.Args) {
	known := map[hold]bool{}
	for _, h := range l.held.All() {
		known[h] = true
	}
	return ids.AddFlat(slices.DeleteFunc(pending, func(id string) bool { return known[hold{at, id}] }))
}

func (l *lease) tidy(ctx context.Context, at *layout) error {
	for more := true; more; {
		var err error
		if more, err = l.reap(ctx, at); err != nil {
			return err
		}
	}
	if at.maxEntries == 0 {
		return nil
	}
	_, err := l.run(ctx, trimScript, at, at.maxEntries)
	return err
}

// reap puts some of a dead consumer's entries back in the stream, with one more crash.
func (l *lease) reap(ctx context.Context, at *layout) (more bool, err error) {
	l.taking.Lock()
	defer l.taking.Unlock()
	pending, ids, err := numberAndIDs(l.run(ctx, reapScript, at, at.redeliverTimeout.Milliseconds(), l.term.Milliseconds()))
	if err != nil || len(ids) == 0 {
		return false, err
	}
	deliveries, err := l.fetch(ctx, at, ids)
	if err != nil {
		return false, err
	}
	crashed := make([]transport.Settlement, len(deliveries))
	for i, d := range deliveries {
		crashed[i] = broker.Crashed(d, pending == 1, crashCause)
	}
	defer l.held.Forget(crashed)
	_, err = l.Settle(ctx, crashed)
	return true, err
}

func (l *lease) Drained(ctx context.Context) (bool, error) {
	depths, err := l.Depth(ctx, l.queues)
	return err == nil && !slices.ContainsFunc(depths, func(d transport.Depth) bool { return d.Due+d.Running > 0 }), err
}

func (l *lease) end(ctx context.Context) error {
	l.taking.Lock()
	defer l.taking.Unlock()
	l.held.Clear()
	for _, name := range l.queues {
		err := l.within(ctx, name, func(at *layout) error {
			if err := l.sweep(ctx, at); err != nil {
				return err
			}
			_, err := l.run(ctx, leaveScript, at)
			return err
		})
		if _, neverUsed := errors.AsType[*transport.SetupError](err); err != nil && !neverUsed {
			return err
		}
	}
	return nil
}
