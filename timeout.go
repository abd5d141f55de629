package messenger

import (
	"context"
	"sync"
	"time"
)

// A timeoutContext is [context.WithDeadlineCause] put off until someone asks
// whether it has ended, so that a handler that never does costs no timer.
type timeoutContext struct {
	parent   context.Context
	deadline time.Time

	mu        sync.Mutex
	armed     context.Context
	disarm    context.CancelFunc
	cancelled bool
}

func (t *timeoutContext) arm() context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.armed == nil {
		t.armed, t.disarm = context.WithDeadlineCause(t.parent, t.deadline, ErrTimeout)
		if t.cancelled {
			t.disarm()
		}
	}
	return t.armed
}

func (t *timeoutContext) cancel() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cancelled = true; t.armed != nil {
		t.disarm()
	}
}

func (t *timeoutContext) Deadline() (time.Time, bool) { return t.arm().Deadline() }
func (t *timeoutContext) Done() <-chan struct{}       { return t.arm().Done() }
func (t *timeoutContext) Err() error                  { return t.arm().Err() }

// Value arms the context too, since package context finds a cause through it.
func (t *timeoutContext) Value(key any) any {
	if key == (callKey{}) {
		return t.parent.Value(key)
	}
	return t.arm().Value(key)
}
