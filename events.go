package messenger

import (
	"context"
	"time"
)

// EventKind says what an [Event] reports.
type EventKind string

// The kinds of event. A [MessageReceived] is followed by one of handled, failed,
// postponed, released or cancelled; [MessageDead] follows the last failure.
const (
	WorkerStarted EventKind = "worker started"
	WorkerStopped EventKind = "worker stopped"

	MessageReceived  EventKind = "received"
	MessageHandled   EventKind = "handled"
	MessageFailed    EventKind = "failed"
	MessagePostponed EventKind = "postponed"
	MessageReleased  EventKind = "released" // interrupted by a stop or a lost lease, at no cost
	MessageCancelled EventKind = "cancelled"
	MessageDead      EventKind = "dead"

	MessageSuperseded EventKind = "superseded" // its envelope has an id, type and key, but no body
	MessageDuplicate  EventKind = "duplicate"  // dropped at dispatch
)

// An Event is something that happened in a worker or at a dispatch.
type Event struct {
	Kind      EventKind
	Transport string
	Envelope  *Envelope // nil in a worker's events
	Err       error
	Took      time.Duration // in the handlers
	Delay     time.Duration // until the next attempt
}

// Observe calls observer for every event. Observers run concurrently, in the
// way of the work, so they must be quick. To change what happens, use [Middleware].
func (b *Bus) Observe(observer func(ctx context.Context, event Event)) {
	b.observers = append(b.observers, observer)
}

// Emit passes an event to the observers.
func (b *Bus) Emit(ctx context.Context, event Event) {
	for _, observer := range b.observers {
		observer(ctx, event)
	}
}
