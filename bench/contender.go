package main

import (
	"context"
	"slices"
)

// A contender is one queue with its settings.
type contender struct {
	name string
	role role
	can  abilities
	// variant marks one that differs from another contender only in how it consumes.
	variant bool
	// onlyIn, if set, names the one workload that it is made for.
	onlyIn string

	// open connects to dsn and creates the tables that it lacks. It runs in the child process.
	open func(ctx context.Context, dsn string) (queue, error)
	// command replaces open for a contender that is not written in Go: a program that behaves as [serve] does.
	command []string
	// prepare, if set, runs once before any measurement.
	prepare func() error
}

// A role says how a contender's figures enter the ratios.
type role int

const (
	peer  role = iota // the best of these is the one to beat
	ours              // held to the targets
	limit             // shown for scale only
)

type abilities int

const (
	onPostgres abilities = 1 << iota
	onSQLite
	consuming
	keys
	onBroker
)

func (c contender) String() string { return c.name }

func (c contender) canRun(w workload) bool {
	invited := (w.only == nil || slices.Contains(w.only, c.name)) && (c.onlyIn == "" || c.onlyIn == w.name)
	return invited && c.can&w.needs == w.needs && (!c.variant || w.needs&consuming != 0)
}

// A queue is a contender written in Go. It must be safe for concurrent use.
type queue interface {
	// dispatch and dispatchAll return after a durable commit.
	dispatch(ctx context.Context, m message) error
	dispatchAll(ctx context.Context, batch []message) error
	// consume calls handle for each message until ctx ends. A concurrency of
	// zero leaves the contender to choose its best for instant handlers.
	consume(ctx context.Context, concurrency int, handle func(message)) error
	// pending asks the store itself how many messages are not yet done.
	pending(ctx context.Context) (int, error)
}

// A message is what every contender carries, as JSON.
type message struct {
	Sent   int64  `json:"sent"` // Unix time in microseconds
	Number int    `json:"n"`    // its place in its load, from firstNumber
	Text   string `json:"text"`
	// Key, if set, orders the message behind earlier ones with the same key.
	Key  string `json:"-"`
	Mode mode   `json:"-"`
}

// firstNumber gives every number as many digits.
const firstNumber = 100_000_000

// messageOverhead is the size of a message's JSON without its text.
const messageOverhead = len(`{"sent":1234567890123456,"n":123456789,"text":""}`)

// maxCallers is the most callers that dispatch at once. Each may have a connection.
const maxCallers = 64
