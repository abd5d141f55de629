package messenger

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrNoHandler is the failure of a received message that no handler takes. It
// is retried, since the next release may know the type.
var ErrNoHandler = errors.New("no handler")

// ErrTimeout is the cause of a handler's context ending at its timeout.
var ErrTimeout = errors.New("the handler timed out")

// Permanent marks a failure that retrying cannot mend: the message becomes a
// dead letter at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &Advice{Kind: AdviseDead, Err: err}
}

// RetryAfter is a failure that is retried after d, in place of the retry
// strategy's delay. It uses up a retry like any other.
func RetryAfter(d time.Duration, err error) error {
	return &Advice{Kind: AdviseRetry, Delay: d, Err: err}
}

// Postpone runs the message again after d. It is not a failure.
func Postpone(d time.Duration) error {
	return &Advice{Kind: AdvisePostpone, Delay: d}
}

// Throttle is [Postpone], and also holds the whole transport for d.
func Throttle(d time.Duration) error {
	return &Advice{Kind: AdviseThrottle, Delay: d}
}

// Advice is the error with which a handler steers what happens next. It may be wrapped.
type Advice struct {
	Kind  AdviceKind
	Delay time.Duration
	Err   error
}

// AdviceKind says which function made an [Advice].
type AdviceKind string

// The kinds of advice.
const (
	AdviseDead     AdviceKind = "permanent"
	AdviseRetry    AdviceKind = "retry"
	AdvisePostpone AdviceKind = "postpone"
	AdviseThrottle AdviceKind = "throttle"
)

func (a *Advice) Error() string {
	if a.Err != nil {
		return a.Err.Error()
	}
	return fmt.Sprintf("%s for %s", a.Kind, a.Delay)
}

func (a *Advice) Unwrap() error { return a.Err }

// A PanicError is a handler's panic.
type PanicError struct {
	Value string
	Stack string
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// A Failure is the error of one handler.
type Failure struct {
	Handler string
	Retry   RetryStrategy // the handler's own, or nil
	Err     error
}

// Failures is the error of a message whose handlers did not all succeed.
type Failures []Failure

func (f Failures) Error() string {
	if len(f) == 1 {
		return f[0].Err.Error()
	}
	parts := make([]string, len(f))
	for i, failure := range f {
		parts[i] = failure.Handler + ": " + failure.Err.Error()
	}
	return strings.Join(parts, "; ")
}

func (f Failures) Unwrap() []error {
	errs := make([]error, len(f))
	for i, failure := range f {
		errs[i] = failure.Err
	}
	return errs
}
