package messenger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A call is one handler's run for one envelope, and that handler's context.
type call struct {
	context.Context
	envelope *Envelope
	handler  *handler
	earlier  []Handled // the handlers that succeeded before this one
	deadline time.Time // zero if it has no timeout
	result   any

	mu    sync.Mutex
	held  []func(context.Context) error // dispatches that wait for success
	ended bool
}

type callKey struct{}

func callFrom(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func (c *call) run(run HandlerFunc) error {
	e := c.envelope
	timeout := c.handler.timeoutFor(e)
	if timeout > 0 {
		c.deadline = time.Now().Add(timeout)
	}
	e.running.Store(c)
	defer c.end()
	if timeout <= 0 {
		return run(c, e)
	}
	ctx := &timeoutContext{parent: c, deadline: c.deadline}
	defer ctx.cancel()

	err := run(ctx, e)
	if err != nil && !time.Now().Before(c.deadline) && errors.Is(context.Cause(ctx), ErrTimeout) {
		return fmt.Errorf("%w after %s: %w", ErrTimeout, timeout, err)
	}
	return err
}

func (h *handler) timeoutFor(e *Envelope) time.Duration {
	if h.Timeout == 0 && e.Received != nil {
		return e.Received.Transport.Timeout
	}
	return h.Timeout
}

// Deadline returns when the running handler times out. It may be called from
// any goroutine, as a consumer does to find a handler that ignores its timeout.
func (e *Envelope) Deadline() (deadline time.Time, ok bool) {
	if c := e.running.Load(); c != nil {
		deadline = c.deadline
	}
	return deadline, !deadline.IsZero()
}

// Unfinished stands in for the result of [Bus.Receive] when a consumer gives up
// on a handler that is still running. It returns a copy of a received envelope
// with the handlers that had succeeded, and that handler's timeout as a failure.
func (e *Envelope) Unfinished() (*Envelope, error) {
	twin := e.Received.Transport.Open(e.Received.Delivery)
	failure := Failure{Err: fmt.Errorf("%w and did not return", ErrTimeout)}
	if c := e.running.Load(); c != nil {
		twin.Handled = slices.Clone(c.earlier)
		failure.Handler, failure.Retry = c.handler.Name, c.handler.Retry
	}
	return twin, Failures{failure}
}

func (c *call) end() {
	c.envelope.running.Store(nil)
	c.stopHolding()
}

func (c *call) stopHolding() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
}

// hold keeps a dispatch for the handler's success, unless it has already returned.
func (c *call) hold(dispatch func(context.Context) error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		c.held = append(c.held, dispatch)
	}
	return !c.ended
}

func (c *call) dispatchHeld(ctx context.Context) error {
	for _, dispatch := range c.held {
		if err := dispatch(ctx); err != nil {
			return fmt.Errorf("after the handler: %w", err)
		}
	}
	return nil
}
