package messenger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/messenger/messenger/transport"
)

// A Message is a value that travels as JSON under a type name. The name is
// stored with each message, so keep it when you rename the Go type.
type Message interface {
	MessageType() string
}

// Raw is a message with no Go type. Its body is JSON; an empty one means {}.
type Raw struct {
	Type string
	Body json.RawMessage
}

// MessageType returns r.Type.
func (r Raw) MessageType() string { return r.Type }

// An Envelope is a message with its stamps, and what has happened to it.
type Envelope struct {
	Message Message
	// Stamps holds those added in this process. [StampOf] also finds those that
	// came with a received message.
	Stamps []Stamp

	// Sent lists the transports that took a copy.
	Sent []Sent
	// Handled lists the handlers that have succeeded in this process.
	Handled []Handled
	// Received is set in an envelope that a worker took from a transport.
	Received *Received

	running atomic.Pointer[call]
}

// Sent is one transport's copy of a message.
type Sent struct {
	Transport string
	transport.Receipt
}

// Handled is one handler's success.
type Handled struct {
	Handler string
	result  any
}

// Received is a delivery, and the transport that it came from.
type Received struct {
	Transport *Transport
	*transport.Delivery
}

// Wrap puts a message in an envelope, as [DispatchAll] needs for stamps that
// differ between messages. Given an envelope, it makes a new one for the same
// message and stamps.
func Wrap(message Message, stamps ...Stamp) *Envelope {
	var own []Stamp
	switch m := message.(type) {
	case *Envelope:
		message, own = m.Message, m.Stamps
	case Stamped:
		own = m.MessageStamps()
	}
	return &Envelope{Message: message, Stamps: slices.Concat(own, stamps)}
}

// EnvelopeFrom returns the envelope of the message that a handler was called
// for, and nil outside a handler.
func EnvelopeFrom(ctx context.Context) *Envelope {
	if c := callFrom(ctx); c != nil {
		return c.envelope
	}
	return nil
}

// MessageType returns the type of the message inside.
func (e *Envelope) MessageType() string { return e.Message.MessageType() }

// Stamp adds stamps. Of several stamps of one type, the last counts.
func (e *Envelope) Stamp(stamps ...Stamp) { e.Stamps = append(e.Stamps, stamps...) }

// ID returns the id of the received message, or of the first copy sent. A
// message that was handled at once, or dropped as a duplicate, has none.
func (e *Envelope) ID() string {
	if e.Received != nil {
		return e.Received.ID
	}
	for _, sent := range e.Sent {
		if !sent.Duplicate {
			return sent.ID
		}
	}
	return ""
}

// Duplicate reports whether every copy was dropped because its [Unique] key was taken.
func (e *Envelope) Duplicate() bool { return len(e.Sent) > 0 && e.ID() == "" }

// Attempt numbers the deliveries that failed or crashed, and then this one, from 1.
func (e *Envelope) Attempt() int {
	if e.Received == nil {
		return 1
	}
	return e.Received.Failures + e.Received.Crashes + 1
}

// Key returns the message's key, if it has one.
func (e *Envelope) Key() string {
	key, _ := StampOf[KeyStamp](e)
	return key.Key
}

// Handler returns the name of the handler that is running, for middleware.
func (e *Envelope) Handler() string {
	if c := e.running.Load(); c != nil {
		return c.handler.Name
	}
	return ""
}

// Body returns the message as JSON. That of a received message is as it was stored.
func (e *Envelope) Body() ([]byte, error) {
	if e.Received != nil {
		if !json.Valid(e.Received.Body) {
			return nil, notJSON(e.Received.Body)
		}
		return e.Received.Body, nil
	}
	raw, ok := e.Message.(Raw)
	switch {
	case !ok:
		return json.Marshal(e.Message)
	case len(raw.Body) == 0:
		return []byte("{}"), nil
	case len(raw.Body) <= transport.MaxBody && !json.Valid(raw.Body): // a larger one is refused for its size, unread
		return nil, notJSON(raw.Body)
	}
	return raw.Body, nil
}

func notJSON(body []byte) error {
	err := json.Unmarshal(body, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("%w, at byte %d", err, syntax.Offset)
	}
	return fmt.Errorf("the body is not JSON: %w", err)
}

// Headers returns a copy of the message's headers, stored stamps included.
func (e *Envelope) Headers() (map[string]string, error) {
	var headers map[string]string
	if e.Received != nil {
		headers = maps.Clone(e.Received.Headers)
		maps.DeleteFunc(headers, func(name, _ string) bool { return transport.IsCarried(name) })
	}
	for _, stamp := range e.Stamps {
		if _, local := stamp.(LocalStamp); local {
			continue
		}
		name, value, err := asHeader(stamp)
		if err != nil {
			return nil, err
		}
		if transport.IsCarried(name) {
			return nil, fmt.Errorf("the header %.40q starts with %s, which is kept for stores: choose another name", name, transport.Carried)
		}
		if headers == nil {
			headers = map[string]string{}
		}
		headers[name] = value
	}
	return headers, nil
}

// Header returns the value of one header that [Header] set.
func (e *Envelope) Header(name string) string {
	for _, stamp := range slices.Backward(e.Stamps) {
		if header, ok := stamp.(HeaderStamp); ok && header.Name == name {
			return header.Value
		}
	}
	if e.Received == nil {
		return ""
	}
	return e.Received.Headers[name]
}

// ResultOf returns the latest result of type R that a handler gave.
func ResultOf[R any](e *Envelope) (result R, ok bool) {
	for _, handled := range slices.Backward(e.Handled) {
		if result, ok = handled.result.(R); ok {
			break
		}
	}
	return result, ok
}
