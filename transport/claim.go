package transport

import (
	"context"
	"time"
)

// A Claim asks for messages.
type Claim struct {
	Queues []string // in priority order
	Count  int      // at most this many
	// Bytes bounds the bodies taken: the claim ends with the message that
	// reaches it, so even the largest is delivered.
	Bytes int
	// Ready is how many of Count the worker can start at once. A queue with a
	// rate or concurrency limit gives no more than that.
	Ready int
}

// Claimed is the answer to a [Claim].
type Claimed struct {
	Deliveries []*Delivery // in the order to start them
	Superseded []Superseded

	// Again, if positive, says that claiming again this soon may find more,
	// as when a delay ends before the next poll.
	Again time.Duration
}

// SuspectCrashes is the number of crashes from which a worker runs a message alone.
const SuspectCrashes = 2

// A Delivery is a message in a worker's hands. Its DueAt is when it became due.
type Delivery struct {
	Message
	ID        string
	CreatedAt time.Time

	// Token tells this delivery from any other of the same message. Only the
	// store reads it.
	Token int64

	// Crashes counts the earlier deliveries that ended with no answer, and
	// LoneCrashes those in which the worker held no other message.
	Crashes     int
	LoneCrashes int

	// Defect is why the store cannot read the message. It must not be handled,
	// and becomes a dead letter as it is.
	Defect error

	// Tenure is set if the message must never run twice at once, because of its
	// key or a concurrency limit. It ends shortly before the lease may have run
	// out, and the handler must then be stopped. A lease's deliveries share one until it ends.
	Tenure context.Context
}

// Superseded names a message that a newer one with a [Latest] key has replaced.
type Superseded struct {
	ID, Queue, Type, Key string
}
