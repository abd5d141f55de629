package main

import "time"

// A child process learns what it is from these variables. It writes one reply
// when it is ready and one for each request, all as lines of JSON, and exits
// when its input ends.
const (
	contenderVariable = "BENCH_CONTENDER"
	dsnVariable       = "BENCH_DSN"
	variationVariable = "BENCH_VARIATION"
	profileVariable   = "BENCH_PROFILE"
)

// A request has one field set. Durations travel as nanoseconds.
type request struct {
	// Dispatch is answered when the last message is committed.
	Dispatch *load `json:"dispatch,omitempty"`
	// Consume starts a worker, and is answered at once.
	Consume *handling `json:"consume,omitempty"`
	// Await is answered when this process has handled at least so many messages.
	Await *int `json:"await,omitempty"`
	// Pending asks for the store's count of messages that are not done.
	Pending bool `json:"pending,omitempty"`
}

// A load is messages to dispatch, and how.
type load struct {
	Count   int           `json:"count"`
	Bytes   int           `json:"bytes"`   // of each body; 0 means 100
	Callers int           `json:"callers"` // 0 means 1
	Batch   int           `json:"batch"`   // messages per call; 0 means one by one
	Keys    int           `json:"keys"`    // dealt out in turn; 0 means none
	Pause   time.Duration `json:"pause"`   // before each call, give or take half, so as not to fall in step with a poll
	Mode    mode          `json:"mode"`
	Lead    time.Duration `json:"lead"` // how far ahead each message's Sent lies
}

// A mode is a way to dispatch that only our contender knows.
type mode string

const (
	delayed       mode = "delayed"     // due at its Sent
	inTransaction mode = "transaction" // in one of the caller's own, which commits at its Sent
	bareInsert    mode = "insert"      // likewise, but the same row by plain SQL
)

// handling is how a worker treats messages.
type handling struct {
	Concurrency int           `json:"concurrency"` // 0 means the contender's best
	Sleep       time.Duration `json:"sleep"`       // in each handler
	Timed       bool          `json:"timed"`       // record the time from dispatch to each handler's start
	Keys        int           `json:"keys"`        // those of the load, to have their order checked
}

type reply struct {
	Count      int             `json:"count"`      // handled for Await, not done for Pending
	Latencies  []time.Duration `json:"latencies"`  // for Await, those recorded since the last
	Slept      time.Duration   `json:"slept"`      // for Await, what the handlers' sleeps really took in all
	Violations int             `json:"violations"` // for Await, the messages that ran out of their key's turn
}
