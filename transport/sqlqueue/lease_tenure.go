package sqlqueue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

var errTenureEnded = errors.New("the worker's lease may have run out")

// A tenure is a stretch of time in which a worker is sure of its lease. It ends
// early enough for handlers to stop before anyone else can get their messages.
type tenure struct {
	mu    sync.Mutex
	ctx   *tenureContext
	timer *time.Timer
}

type tenureContext struct {
	context.Context
	cancel context.CancelCauseFunc
	endsAt atomic.Pointer[time.Time]
}

// Err reads the clock. A process that wakes from a freeze could start many
// messages before its timers have run.
func (c *tenureContext) Err() error {
	if time.Until(*c.endsAt.Load()) <= 0 {
		c.end()
	}
	return c.Context.Err()
}

func (c *tenureContext) end() { c.cancel(errTenureEnded) }

// extend begins a new tenure if the last has ended.
func (t *tenure) extend(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx == nil || !t.timer.Stop() || t.ctx.Err() != nil {
		t.ctx = new(tenureContext)
		t.ctx.Context, t.ctx.cancel = context.WithCancelCause(context.Background())
	}
	t.ctx.endsAt.Store(new(time.Now().Add(d)))
	t.timer = time.AfterFunc(d, t.ctx.end)
}

func (t *tenure) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx != nil {
		t.timer.Stop()
		t.ctx.end()
	}
}

// current returns nil before the first renewal.
func (t *tenure) current() context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx == nil {
		return nil
	}
	return t.ctx
}

func (t *tenure) begun() bool { return t.current() != nil }
