package transport

import (
	"slices"
	"time"
)

// Bounds on a [History].
const (
	maxAttempts = 13 // all that the default retry strategy makes
	maxError    = 1 << 10
	maxStack    = 8 << 10
)

// A Record is what has happened to a message so far.
type Record struct {
	// Origin is the queue where a dead letter died, and empty in other messages.
	Origin string
	// Failures counts the deliveries that ended with an error.
	Failures int
	// Handled names the handlers that have succeeded, which a retry skips.
	Handled []string
	History History
}

// An Attempt is one delivery that failed or crashed.
type Attempt struct {
	At    time.Time `json:"at"`
	Host  string    `json:"host"`
	Error string    `json:"error"`
	Stack string    `json:"stack,omitempty"`
	// Sentence is an end that had to wait for the handler's process to exit.
	// The next delivery carries it out.
	Sentence Sentence `json:"sentence,omitempty"`
}

// A Sentence is how a message is to end.
type Sentence string

// The sentences.
const (
	ToDie    Sentence = "dead"
	ToCancel Sentence = "cancelled"
)

// History is a message's first failed attempt and its latest few, oldest first.
type History []Attempt

// With returns the history after one more attempt, cut to a fixed size. Only
// the latest stack is kept.
func (h History) With(a Attempt) History {
	a.Error = CleanText(a.Error, maxError)
	a.Stack = CleanText(a.Stack, maxStack)

	next := append(make(History, 0, len(h)+1), h...)
	if a.Stack != "" {
		for i := range next {
			next[i].Stack = ""
		}
	}
	next = append(next, a)
	if extra := len(next) - maxAttempts; extra > 0 {
		next = slices.Delete(next, 1, 1+extra)
	}
	return next
}

// Last returns the latest attempt, or the zero Attempt if there is none.
func (h History) Last() Attempt {
	if len(h) == 0 {
		return Attempt{}
	}
	return h[len(h)-1]
}
