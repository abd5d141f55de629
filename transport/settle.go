package transport

import "time"

// An Action is how a delivery ends.
type Action int

// The actions. Each is one atomic step in an [Atomic] store.
const (
	// Done removes a message that was handled.
	Done Action = iota + 1
	// Release hands a message back as it was, in its old place if the store can.
	Release
	// Retry keeps the message in its queue with a new Record, due after Delay.
	Retry
	// Dead moves the message, with a new Record, to Queue of the same store.
	// Only a store that holds the failure transport is asked for it.
	Dead
	// Cancel removes a message that an operator cancelled.
	Cancel
)

// A Settlement is the outcome of one delivery.
type Settlement struct {
	Delivery *Delivery
	Action   Action

	Delay time.Duration // for Retry
	Queue string        // for Dead
	// Record replaces the message's own, for Retry and Dead. A Release stores
	// its Handled, if the store can.
	Record Record

	// Lingers, in a Retry, is for how long the handler may still be running, in
	// a process that is about to exit. A store that outlives the process lets
	// nothing supersede, remove or expire the message meanwhile, nor take its
	// place under a concurrency limit.
	Lingers time.Duration

	// Hold, if set, stops all claims from the delivery's queue for this long.
	Hold time.Duration
}

// Settled is the answer to a batch of settlements.
type Settled struct {
	// Refused lists the deliveries that the worker no longer held. Their
	// settlements changed nothing. A repeated settlement may be among them,
	// though its first try was applied.
	Refused    []*Delivery
	Superseded []Superseded
}
