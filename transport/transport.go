// Package transport is the contract between the bus, the consumer and a store.
//
// A store is a database or a broker, and a transport is one of its queues. A
// message's life has three steps, each taken in batches and across queues:
// [Sender.Send], [Lease.Claim] and [Lease.Settle]. Package transporttest runs
// the sentences of this contract against a store.
package transport

import (
	"context"
	"time"
)

// A Sender accepts messages.
type Sender interface {
	// Send stores the messages durably and returns a receipt for each, in order.
	// It refuses all of them if one fails [Message.Check].
	// A message is not claimed before it is due, and arrives byte for byte.
	Send(ctx context.Context, messages []Message) ([]Receipt, error)
}

// A Store holds queues of messages. It connects on first use, and is safe for
// concurrent use.
type Store interface {
	Sender

	// Abilities says what the store can do beyond the basic contract.
	Abilities() Ability

	// Lease opens a worker's hold on the store. It does no I/O, so a worker
	// can start while the store is away.
	Lease(worker Worker) Lease

	// Depth counts the messages of each queue, in the order given.
	Depth(ctx context.Context, queues []string) ([]Depth, error)
}

// A Shared store has readers in other software, which are particular about
// what they are sent.
type Shared interface {
	// Adapt fits m to those readers before it is dispatched, or refuses it.
	// value is what its body was marshalled from, or nil if it was given as JSON.
	Adapt(m *Message, value any) error
}

// A Lease is one worker's hold on the messages that it has claimed.
//
// Keep runs for the lease's whole life. Beside it, one Claim and one Settle may
// run at a time. Every call has a deadline of its own, and a call that failed
// can be made again.
type Lease interface {
	// Keep renews the lease and reports notices, through any outage, until ctx
	// ends. It then releases what is still held, at no cost to those messages.
	// It returns early only with a [SetupError]. notify must not block.
	Keep(ctx context.Context, notify func(Notice)) error

	// Claim takes due messages that nobody holds, and does not wait for any.
	// It takes from a later queue only when the earlier ones have nothing due.
	// Within a queue the order is by due time, then by arrival.
	// A failed claim strands nothing: what it may have taken comes back.
	Claim(ctx context.Context, claim Claim) (Claimed, error)

	// Settle ends the hold on each delivery, as its settlement says.
	// After an error the caller repeats the same settlements until it is
	// answered; repeating them does no harm.
	Settle(ctx context.Context, settlements []Settlement) (Settled, error)

	// Drained reports whether the worker's queues have nothing for it that is
	// due, and nothing that any worker holds.
	Drained(ctx context.Context) (bool, error)
}

// Worker describes the holder of a lease.
type Worker struct {
	ID      int64 // positive, and unique among all workers
	Host    string
	PID     int
	Pool    string // empty outside a supervisor
	Version string
	Queues  []string // all that it will claim from; may be empty

	// Weighted says that it shares its time among Queues, whose order is then no priority.
	Weighted bool
	// Elsewhere names the transports that it consumes from other stores.
	Elsewhere []string
	// Supervisor marks a process that keeps workers alive, and claims nothing.
	Supervisor bool
	// Stoppable workers receive [StopRequested].
	Stoppable bool
	// Handles tells a store that shares a queue with other software which
	// types to take. Nil means all.
	Handles func(messageType string) bool
	// Status, if set, is asked at each renewal.
	Status func() Status
}

// Status is what a worker tells operators about itself.
type Status struct {
	Memory  int64 // resident bytes
	Handled int64
	Detail  string // a supervisor's account of its pools
}

// A Notice is news from the store for a worker.
type Notice struct {
	Kind  NoticeKind
	Queue string
	ID    string
}

// NoticeKind says what a [Notice] is about.
type NoticeKind int

// The kinds of notice.
const (
	// Arrived says that Queue may have a new message. It is only a hint:
	// polling alone finds every message.
	Arrived NoticeKind = iota + 1
	// StopRequested asks the worker to finish what it is running and leave.
	StopRequested
	// CancelRequested asks the worker to interrupt the message ID of Queue
	// and settle it with [Cancel]. It may be repeated.
	CancelRequested
)

// Depth is the state of one queue. A store leaves at zero what it cannot count.
type Depth struct {
	Queue   string
	Due     int64 // can be claimed now
	Delayed int64
	Running int64
	Blocked int64         // waiting for an earlier message with the same key
	Oldest  time.Duration // how long the oldest due message has waited
}

// A SetupError is a fault that waiting cannot mend, such as a table that is not
// ours. A worker reports it and stops, where it would sit out any other error.
type SetupError struct{ Err error }

func (e *SetupError) Error() string { return e.Err.Error() }
func (e *SetupError) Unwrap() error { return e.Err }
