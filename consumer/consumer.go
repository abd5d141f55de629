// Package consumer is the worker's loop: it claims messages, runs their
// handlers and settles them.
//
// A worker is one state behind one lock. Whatever changes that state then calls
// advance, which decides what happens next: a runner wakes, a store is asked
// for a claim, a batch is settled. The goroutines only do what it decides, so
// all that is slow happens outside the lock:
//
//   - for each store, one keeps the lease, one claims and one settles;
//   - the runners take tasks from the buffer and call the handlers;
//   - the caller of [Run] watches the clock.
package consumer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger"
)

// A Result says why a worker stopped, and what it did.
type Result struct {
	Reason   Reason
	Received int
	Handled  int
	Failed   int
}

// Run consumes until a limit is reached, the worker is asked to stop, or ctx
// ends. It lets running handlers finish; only the end of ctx bounds that, by
// [Options.Grace]. It sits out a store's outage, and fails only for bad options
// or a [transport.SetupError].
func Run(ctx context.Context, bus *messenger.Bus, options Options) (Result, error) {
	c, err := newConsumer(ctx, bus, options)
	if err != nil {
		return Result{}, err
	}
	if ctx.Err() != nil {
		return Result{Reason: Interrupted}, nil
	}
	c.reportStart()
	dismiss := c.startGoroutines()
	c.watch(ctx)
	c.abandonIfStuck() // before the leases end, which would free a stuck message's key
	dismiss()
	c.reportStop()
	return c.result, c.err
}

// A consumer is one worker. Its methods that take the time as now are called
// with the lock held, and neither block nor call the application.
type consumer struct {
	Options
	bus *messenger.Bus
	// ctx has the values of Run's context, and never ends.
	ctx context.Context

	lanes      []*lane // in priority order
	sources    []*source
	graveyards []*graveyard
	outages    []*outage
	weighted   bool

	bell        signal // for watch
	quiet       signal // for askIfDrained
	nextMeasure atomic.Pointer[time.Time]

	mu sync.Mutex
	runners
	buffer
	priority
	shutdown
	pace   pace
	alarm  alarm
	result Result
	// answers counts the claims and settles that have come back, and
	// askedAfter is its value when the stores were last asked if they are drained.
	answers, askedAfter int
}

func newConsumer(ctx context.Context, bus *messenger.Bus, options Options) (*consumer, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	options.fillDefaults()
	c := &consumer{Options: options, bus: bus, ctx: context.WithoutCancel(ctx), bell: newSignal(), quiet: newSignal()}
	c.work.L = &c.mu
	c.running = make([]*task, c.Concurrency)
	c.guards = map[context.Context]func() bool{}
	c.pace = newPace(c.Concurrency)
	c.alarm = newAlarm()
	return c, c.openLanes()
}

// startGoroutines returns the function that ends them, the leases last.
func (c *consumer) startGoroutines() (dismiss func()) {
	var keepers, callers sync.WaitGroup
	leases, endLeases := context.WithCancel(c.ctx)
	calls, endCalls := context.WithCancel(c.ctx)
	for _, s := range c.sources {
		keepers.Go(func() { c.keep(leases, s) })
		callers.Go(func() { serve(calls, s.claims, c.claim) })
		callers.Go(func() { serve(calls, s.settles, c.settle) })
	}
	for _, g := range c.graveyards {
		callers.Go(func() { serve(calls, g.sends, c.bury) })
	}
	callers.Go(func() { serve(calls, c.quiet, c.askIfDrained) })
	for slot := range c.running {
		c.crew.Go(func() { c.run(slot) })
	}
	return func() {
		c.dismissRunners()
		endCalls()
		callers.Wait()
		endLeases()
		keepers.Wait()
	}
}

func serve[T any](ctx context.Context, requests <-chan T, do func(context.Context, T)) {
	for {
		select {
		case request := <-requests:
			do(ctx, request)
		case <-ctx.Done():
			return
		}
	}
}

// update changes the state, and acts on what follows from that.
func (c *consumer) update(change func(now time.Time)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	change(now)
	c.advance(now)
	c.remindWatch()
}

// advance does whatever the state calls for. It runs once for each message, so
// each step is quick to find that it has nothing to do.
func (c *consumer) advance(now time.Time) {
	c.wakeRunner(now)
	c.requestSettles(now)
	c.requestClaims(now)
	c.noticeQuiet(now)
}
