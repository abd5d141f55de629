package dashboard

import (
	"context"
	"sync"
	"time"
)

const (
	loadTimeout = time.Minute
	longestRest = 5 * time.Minute
	// longestAfterError keeps an outage's timeouts from passing for cost.
	longestAfterError = 15 * time.Second
)

// A pace says how long a value is kept before it is loaded again.
type pace struct {
	least time.Duration
	// thrift is the rest for each second that loading took.
	thrift int
}

// A reading is a value with its age. Until the first load has ended it is zero.
type reading[T any] struct {
	Value T
	Err   error
	At    time.Time
}

// Known reports whether there is a value or an error.
func (r reading[T]) Known() bool { return !r.At.IsZero() }

// A background runs loads, which outlast the requests that ask for them.
type background struct {
	ctx     context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // so that no load begins while close waits
	running sync.WaitGroup
}

func newBackground() *background {
	ctx, stop := context.WithCancel(context.Background())
	return &background{ctx: ctx, stop: stop}
}

func (b *background) run(load func()) (started bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if started = b.ctx.Err() == nil; started {
		b.running.Go(load)
	}
	return started
}

func (b *background) close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.running.Wait()
}

// A cache shares one value among all who look. It loads only when asked, and never twice at once.
type cache[T any] struct {
	background *background
	pace       pace
	load       func(context.Context) (T, error)

	mu      sync.Mutex
	latest  reading[T]
	took    time.Duration
	due     time.Time
	changed time.Time     // when an operator last made the value wrong
	loading chan struct{} // closed when the load ends; nil between loads
}

func newCache[T any](b *background, p pace, load func(context.Context) (T, error)) *cache[T] {
	return &cache[T]{background: b, pace: p, load: load}
}

// get waits for a load that is due, but once ctx ends it settles for what there is.
func (c *cache[T]) get(ctx context.Context) reading[T] {
	for asked := time.Now(); ; {
		latest, loading := c.ask()
		if loading == nil || latest.At.After(asked) || ctx.Err() != nil {
			return latest
		}
		select {
		case <-loading:
		case <-ctx.Done():
		}
	}
}

// fresh is get for programs, which must not take an old value for a new one.
func (c *cache[T]) fresh(ctx context.Context) (none T, err error) {
	latest := c.get(ctx)
	if err := ctx.Err(); err != nil {
		return none, err
	}
	return latest.Value, latest.Err
}

// ask starts a load if one is due, and does not wait.
func (c *cache[T]) ask() (reading[T], <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loading == nil && !time.Now().Before(c.due) && c.background.run(c.refresh) {
		c.loading = make(chan struct{})
	}
	return c.latest, c.loading
}

// start is ask for a page that will wait for several caches.
func (c *cache[T]) start() { c.ask() }

func (c *cache[T]) refresh() {
	ctx, cancel := context.WithTimeout(c.background.ctx, loadTimeout)
	defer cancel()
	began := time.Now()
	value, err := c.load(ctx)
	took := time.Since(began)

	c.mu.Lock()
	defer c.mu.Unlock()
	cost := min(took, c.took) // one slow load may be a stall, or the first connection
	rest := min(max(c.pace.least, cost*time.Duration(c.pace.thrift)), longestRest)
	if c.took = took; err != nil {
		rest = min(rest, longestAfterError)
	}
	c.latest = reading[T]{Value: value, Err: err, At: began}
	if began.After(c.changed) {
		c.due = time.Now().Add(rest)
	}
	close(c.loading)
	c.loading = nil
}

// expire makes the value due, and so is that of a load that has already begun.
func (c *cache[T]) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed, c.due = time.Now(), time.Time{}
}

func (c *cache[T]) isLoading() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loading != nil
}

func start(caches ...interface{ start() }) {
	for _, c := range caches {
		c.start()
	}
}
