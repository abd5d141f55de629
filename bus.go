// Package messenger is a message bus: typed messages travel in envelopes to
// their handlers, at once or through a transport.
//
//	messenger.Handle(bus, func(ctx context.Context, m BrewCoffee) error {
//		return brew(ctx, m.Size)
//	})
//	env, err := bus.Dispatch(ctx, BrewCoffee{Size: "large"}, messenger.Delay(time.Second))
//
// Package app builds a bus from a config, and package cli makes it a worker.
package messenger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// A Bus routes messages to transports and handlers.
//
// Register handlers, middleware and observers first. Once messages flow, the
// bus is safe for concurrent use.
type Bus struct {
	transports []*Transport
	routes     patterns[[]*Transport]
	handlers   patterns[[]*handler]
	optional   patterns[bool] // types that need no handler

	middleware         []Middleware
	dispatchMiddleware []DispatchMiddleware
	observers          []func(context.Context, Event)
}

// Options describe a bus. With none, every message is handled at once.
type Options struct {
	Transports []Transport
	Routes     []Route
}

// A Transport is one queue of a store, with the rules for its messages.
type Transport struct {
	Name string
	// Store holds the messages. Without one they are handled at once.
	Store transport.Store
	// Queue is the transport's name within its store. It defaults to Name.
	Queue string

	// Delay is the least that every dispatch waits.
	Delay time.Duration
	// TTL applies to messages that have none of their own.
	TTL time.Duration

	// Retry applies to handlers that have no strategy of their own. It
	// defaults to [DefaultBackoff].
	Retry RetryStrategy
	// Timeout applies to handlers that have none of their own. Zero is none.
	Timeout time.Duration
	// MaxCrashes is how often a message may take its process down before it
	// becomes a dead letter. It defaults to 3.
	MaxCrashes int
	// Failure names the transport that takes this one's dead letters. A
	// transport that names none keeps retrying, so that nothing is lost.
	Failure string
}

// A Route sends one copy of each matching message to each of its transports.
type Route struct {
	// Type is a message type or a pattern of words between dots, in which *
	// is one word and # any number of words. A * alone matches every type,
	// and App\Message\* every PHP class in that namespace.
	Type       string
	Transports []string
}

// New returns a bus with the given transports and routes.
func New(options Options) (*Bus, error) {
	b := &Bus{}
	for _, t := range options.Transports {
		if err := b.addTransport(t); err != nil {
			return nil, err
		}
	}
	for _, t := range b.transports {
		if failure, ok := b.Transport(t.Failure); t.Failure != "" && (!ok || failure.Store == nil) {
			return nil, fmt.Errorf("transport %q: its failure transport %q is unknown or stores nothing", t.Name, t.Failure)
		}
	}
	for _, route := range options.Routes {
		transports, err := b.named(route.Transports)
		if err != nil {
			return nil, fmt.Errorf("route %q: %w", route.Type, err)
		}
		*b.routes.at(route.Type) = transports
	}
	return b, nil
}

func (b *Bus) addTransport(t Transport) error {
	if t.Name == "" {
		return errors.New("a transport has no name")
	}
	if _, taken := b.Transport(t.Name); taken {
		return fmt.Errorf("two transports are named %q", t.Name)
	}
	if t.Queue == "" {
		t.Queue = t.Name
	}
	if t.Retry == nil {
		t.Retry = DefaultBackoff()
	}
	if t.MaxCrashes == 0 {
		t.MaxCrashes = 3
	}
	b.transports = append(b.transports, &t)
	return nil
}

// Transports returns the bus's transports, in the order given to [New].
func (b *Bus) Transports() []*Transport { return slices.Clone(b.transports) }

// Transport returns the transport with this name.
func (b *Bus) Transport(name string) (*Transport, bool) {
	for _, t := range b.transports {
		if t.Name == name {
			return t, true
		}
	}
	return nil, false
}

// Route returns the transports that a message of this type is sent to.
func (b *Bus) Route(messageType string) []*Transport {
	return slices.Clone(b.routes.match(messageType))
}

// named returns the named transports, each once.
func (b *Bus) named(names []string) ([]*Transport, error) {
	var found []*Transport
	for _, name := range names {
		t, ok := b.Transport(name)
		if !ok {
			return nil, fmt.Errorf("there is no transport named %q", name)
		}
		if !slices.Contains(found, t) {
			found = append(found, t)
		}
	}
	return found, nil
}
