package messenger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/messenger/messenger/transport"
)

// Dispatch sends a message to the transports that it is routed to, and returns
// once they have stored it durably. A message with no route is handled at once.
// The envelope says what happened.
func (b *Bus) Dispatch(ctx context.Context, message Message, stamps ...Stamp) (*Envelope, error) {
	envelope := Wrap(message, stamps...)
	return envelope, b.dispatch(ctx, []*Envelope{envelope})
}

// DispatchAll dispatches messages or envelopes together, each with the given
// stamps. If one is refused none is sent, and a SQL store keeps all or none.
func DispatchAll[M Message](ctx context.Context, b *Bus, messages []M, stamps ...Stamp) ([]*Envelope, error) {
	envelopes := make([]*Envelope, len(messages))
	for i, message := range messages {
		envelopes[i] = Wrap(message, stamps...)
	}
	return envelopes, b.dispatch(ctx, envelopes)
}

// Check reports why Dispatch would refuse the envelope, without dispatching it.
func (b *Bus) Check(envelope *Envelope) error {
	if envelope.Message == nil {
		return errNilMessage
	}
	return new(plan).add(b, envelope, nil)
}

var errNilMessage = errors.New("the message is nil")

// A RefusedError is a message that cannot be dispatched as it is. Nothing was sent.
type RefusedError struct {
	Index int // of the message in its batch
	Type  string
	Err   error
}

func (e *RefusedError) Error() string { return fmt.Sprintf("cannot dispatch %.60q: %v", e.Type, e.Err) }
func (e *RefusedError) Unwrap() error { return e.Err }

func (b *Bus) dispatch(ctx context.Context, envelopes []*Envelope) error {
	if i := slices.IndexFunc(envelopes, func(e *Envelope) bool { return e.Message == nil }); i >= 0 {
		return &RefusedError{Index: i, Err: errNilMessage}
	}
	next := b.deliver
	for _, middleware := range slices.Backward(b.dispatchMiddleware) {
		next = middleware(next)
	}
	return next(ctx, envelopes)
}

// deliver plans the whole batch before it acts, so that a refusal sends nothing.
func (b *Bus) deliver(ctx context.Context, envelopes []*Envelope) error {
	now, later := &plan{size: len(envelopes)}, new(plan)
	current, tx := callFrom(ctx), TransactionFrom(ctx)
	for i, envelope := range envelopes {
		target := now
		if current != nil && b.waitsForHandler(envelope, tx) {
			target = later
		}
		if err := target.add(b, envelope, tx); err != nil {
			return &RefusedError{Index: i, Type: envelope.MessageType(), Err: err}
		}
	}
	if err := now.run(ctx, b); err != nil {
		return err
	}
	if later.empty() || current.hold(func(ctx context.Context) error { return later.run(ctx, b) }) {
		return nil
	}
	return errors.New("cannot dispatch with AfterHandler: the handler has already returned")
}

// waitsForHandler reports whether an envelope is held until the handler's end.
// One that joins a transaction is not: it is held by the commit, with no gap
// in which a crash could lose it.
func (b *Bus) waitsForHandler(e *Envelope, ambient Transaction) bool {
	if _, asked := StampOf[AfterHandlerStamp](e); !asked {
		return false
	}
	transports, _ := b.destinations(e)
	stored := slices.ContainsFunc(transports, func(t *Transport) bool { return t.Store != nil })
	return !stored || transactionOf(e, ambient) == nil
}

func (b *Bus) destinations(e *Envelope) ([]*Transport, error) {
	if to, ok := StampOf[TransportsStamp](e); ok && len(to.Names) > 0 {
		return b.named(to.Names)
	}
	return b.routes.match(e.MessageType()), nil
}

func transactionOf(e *Envelope, ambient Transaction) Transaction {
	if tx, ok := StampOf[Transaction](e); ok {
		return tx
	}
	return ambient
}

// encode returns the envelope as stores keep it, for no queue in particular.
func encode(e *Envelope) (transport.Message, error) {
	body, err := e.Body()
	if err != nil {
		return transport.Message{}, err
	}
	headers, err := e.Headers()
	key, _ := StampOf[KeyStamp](e)
	delay, _ := StampOf[DelayStamp](e)
	ttl, _ := StampOf[TTLStamp](e)
	return transport.Message{
		Type: e.MessageType(), Body: body, Headers: headers,
		Key: key.Key, KeyMode: key.Mode,
		Delay: max(delay.Delay, 0), DueAt: delay.At, TTL: ttl.TTL,
	}, err
}
