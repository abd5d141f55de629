package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

const (
	renewalsPerLease = 5
	// burst is how long one wake-up stands for further arrivals.
	burst = 2 * time.Millisecond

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

	mu        sync.Mutex
	held      map[int64]hold // by token
	lastToken int64
}

// A hold is an entry that is not yet settled.
type hold struct {
	*layout
	id string
}

// Lease implements [transport.Store].
func (s *Store) Lease(worker transport.Worker) transport.Lease {
	return &lease{
		Store: s, queues: worker.Queues, held: map[int64]hold{},
		consumer: fmt.Sprintf("worker-%s-%d-lease%d", worker.Host, worker.ID, s.term.Milliseconds()),
	}
}

func (l *lease) run(ctx context.Context, s script, at *layout, args ...any) *goredis.Cmd {
	return s.Run(ctx, l.client, at.keys(), append([]any{at.group, l.consumer}, args...)...)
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
	return l.server.explain(err)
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
	pending, err := l.run(ctx, renewScript, at).StringSlice()
	if err != nil || len(pending) == 0 {
		return err
	}
	l.taking.Lock()
	defer l.taking.Unlock()
	return l.release(ctx, at, l.strays(at, pending))
}

// sweep is renew for a caller that has l.taking.
func (l *lease) sweep(ctx context.Context, at *layout) error {
	pending, err := l.run(ctx, renewScript, at).StringSlice()
	if err != nil {
		return err
	}
	return l.release(ctx, at, l.strays(at, pending))
}

func (l *lease) strays(at *layout, pending []string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := make(map[hold]bool, len(l.held))
	for _, h := range l.held {
		known[h] = true
	}
	return slices.DeleteFunc(pending, func(id string) bool { return known[hold{at, id}] })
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
	return l.run(ctx, trimScript, at, at.maxEntries).Err()
}

// reap puts some of a dead consumer's entries back in the stream, with one more crash.
func (l *lease) reap(ctx context.Context, at *layout) (more bool, err error) {
	l.taking.Lock()
	defer l.taking.Unlock()
	pending, ids, err := numberAndIDs(l.run(ctx, reapScript, at, at.redeliverTimeout.Milliseconds()))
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
	defer l.forget(crashed)
	_, err = l.Settle(ctx, crashed)
	return true, err
}

// listen tells of new entries. It reads outside the group, so it takes none.
func (l *lease) listen(ctx context.Context, notify func(transport.Notice)) {
	var streams []string
	for _, name := range l.queues {
		if at := l.layouts[name]; at != nil {
			streams = append(streams, at.stream)
		}
	}
	client := l.server.newClient() // closing it is the only way to end a read
	defer client.Close()
	defer context.AfterFunc(ctx, func() { client.Close() })()
	fromNow := &goredis.XReadArgs{Streams: append(streams, slices.Repeat([]string{"$"}, len(streams))...), Count: 1, Block: callTimeout}
	for len(streams) > 0 && ctx.Err() == nil {
		news, err := client.XRead(ctx, fromNow).Result()
		if err != nil && !errors.Is(err, goredis.Nil) {
			clock.Sleep(ctx, time.Second)
			continue
		}
		l.announce(news, notify)
		clock.Sleep(ctx, burst)
		l.announce(news, notify)
	}
}

func (l *lease) announce(news []goredis.XStream, notify func(transport.Notice)) {
	for _, name := range l.queues {
		at := l.layouts[name]
		if at != nil && slices.ContainsFunc(news, func(s goredis.XStream) bool { return s.Stream == at.stream }) {
			notify(transport.Notice{Kind: transport.Arrived, Queue: name})
		}
	}
}

func (l *lease) Drained(ctx context.Context) (bool, error) {
	depths, err := l.Depth(ctx, l.queues)
	return err == nil && !slices.ContainsFunc(depths, func(d transport.Depth) bool { return d.Due+d.Running > 0 }), err
}

func (l *lease) end(ctx context.Context) error {
	l.taking.Lock()
	defer l.taking.Unlock()
	l.mu.Lock()
	clear(l.held)
	l.mu.Unlock()
	for _, name := range l.queues {
		err := l.within(ctx, name, func(at *layout) error {
			if err := l.sweep(ctx, at); err != nil {
				return err
			}
			return l.run(ctx, leaveScript, at).Err()
		})
		if _, neverUsed := errors.AsType[*transport.SetupError](err); err != nil && !neverUsed {
			return err
		}
	}
	return nil
}
