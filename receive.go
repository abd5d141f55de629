package messenger

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"

	"github.com/messenger/messenger/transport"
)

// Open returns the envelope of a delivery, for [Bus.Receive]. Its message is a
// [Raw] until a handler's type is known.
func (t *Transport) Open(d *transport.Delivery) *Envelope {
	both := &struct { // in one allocation
		envelope Envelope
		received Received
	}{received: Received{Transport: t, Delivery: d}}
	e := &both.envelope
	e.Message, e.Received = Raw{Type: d.Type, Body: d.Body}, &both.received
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

	c := &call{Context: ctx, envelope: e, handler: h, earlier: e.Handled}
	if err := c.run(run); err != nil {
		return usable(err)
	}
	if err := c.dispatchHeld(ctx); err != nil {
		return err
	}
	e.Handled = append(e.Handled, Handled{Handler: h.Name, result: c.result})
	return nil
}

// usable replaces a nil pointer in an error, whose methods would panic outside
// the handler and take the worker down.
func usable(err error) error {
	if value := reflect.ValueOf(err); value.Kind() == reflect.Pointer && value.IsNil() {
		return fmt.Errorf("the handler returned a nil %T, which is not a nil error: return a plain nil for success", err)
	}
	return err
}

func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Value: fmt.Sprint(value), Stack: string(debug.Stack())}
	}
}
