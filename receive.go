package messenger

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/messenger/messenger/transport"
)

// Open returns the envelope of a delivery, for [Bus.Receive]. Its message is a
// [Raw] until a handler's type is known.
func (t *Transport) Open(d *transport.Delivery) *Envelope {
	e := &Envelope{Message: Raw{Type: d.Type, Body: d.Body}, Received: &Received{Transport: t, Delivery: d}}
	if d.Key != "" {
		e.Stamp(KeyStamp{Key: d.Key, Mode: d.KeyMode})
	}
	return e
}

// Receive runs the envelope's handlers, except those that succeeded in an
// earlier delivery. All run even if one fails, unless ctx ends. The error is
// nil or [Failures]. Consumers call it; applications dispatch.
func (b *Bus) Receive(ctx context.Context, e *Envelope) error {
	return b.ReceiveAll(ctx, []*Envelope{e})[0]
}

// ReceiveAll is [Bus.Receive] for envelopes of one type and transport, which a
// batch handler gets in one call. It returns an error for each.
func (b *Bus) ReceiveAll(ctx context.Context, envelopes []*Envelope) []error {
	errs := make([]error, len(envelopes))
	fail := func(i int, h *handler, err error) {
		if err != nil {
			failures, _ := errors.AsType[Failures](errs[i])
			errs[i] = append(failures, Failure{Handler: h.Name, Retry: h.Retry, Err: err})
		}
	}

	messageType := envelopes[0].MessageType()
	found := false
	for _, h := range b.handlers.match(messageType) {
		if !b.takes(h, envelopes[0]) {
			continue
		}
		found = true
		if h.runBatch != nil {
			for i, err := range b.callBatch(ctx, h, envelopes) {
				fail(i, h, err)
			}
			continue
		}
		for i, e := range envelopes {
			fail(i, h, b.call(ctx, h, e, h.run))
		}
	}
	if !found && !b.optional.match(messageType) {
		for i := range envelopes {
			errs[i] = Failures{{Err: fmt.Errorf("%w for type %q", ErrNoHandler, messageType)}}
		}
	}
	return errs
}

// takes applies [FromTransport]. A dead letter counts as coming from its origin.
func (b *Bus) takes(h *handler, e *Envelope) bool {
	if h.FromTransport == "" || e.Received == nil {
		return true
	}
	if t, ok := b.Transport(h.FromTransport); ok && t.Queue == e.Received.Origin {
		return true
	}
	return h.FromTransport == e.Received.Transport.Name
}

// call runs one handler for one envelope, with run inside all the middleware.
func (b *Bus) call(ctx context.Context, h *handler, e *Envelope, run HandlerFunc) (err error) {
	if e.Received != nil && slices.Contains(e.Received.Handled, h.Name) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	defer recoverInto(&err)
	if err := h.decode(e); err != nil {
		return Permanent(err)
	}
	for _, middleware := range slices.Backward(h.middleware) {
		run = middleware(run)
	}
	for _, middleware := range slices.Backward(b.middleware) {
		run = middleware(run)
	}

	c := &call{Context: ctx, envelope: e}
	if err := c.run(h, run); err != nil {
		return err
	}
	if err := c.dispatchHeld(ctx); err != nil {
		return err
	}
	e.Handled = append(e.Handled, Handled{Handler: h.Name, result: c.result})
	return nil
}

func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Value: fmt.Sprint(value), Stack: string(debug.Stack())}
	}
}

// A call is one handler's run for one envelope, and that handler's context.
type call struct {
	context.Context
	envelope *Envelope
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

func (c *call) run(h *handler, run HandlerFunc) error {
	e := c.envelope
	e.running = h
	defer c.end()

	timeout := h.timeoutFor(e)
	if timeout <= 0 {
		return run(c, e)
	}
	deadline := time.Now().Add(timeout)
	e.deadline.Store(deadline.UnixNano())
	ctx, cancel := context.WithDeadlineCause(c, deadline, ErrTimeout)
	defer cancel()

	err := run(ctx, e)
	if err != nil && errors.Is(context.Cause(ctx), ErrTimeout) {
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
	nanos := e.deadline.Load()
	return time.Unix(0, nanos), nanos != 0
}

func (c *call) end() {
	c.envelope.running = nil
	c.envelope.deadline.Store(0)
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
