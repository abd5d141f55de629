package messenger

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/messenger/messenger/transport"
)

// A RetryStrategy decides what follows a handler's failure.
type RetryStrategy interface {
	// Retry is given the message's failures so far, this one included. It
	// returns how long to wait, or false to make the message a dead letter.
	Retry(failures int, err error) (delay time.Duration, ok bool)
}

// Unlimited as MaxRetries never gives up.
const Unlimited = math.MaxInt

// Backoff is the usual [RetryStrategy]: each delay is a multiple of the last.
type Backoff struct {
	MaxRetries int
	Delay      time.Duration // before the first retry
	Multiplier float64       // below 1 means 1
	MaxDelay   time.Duration // zero means no cap
	Jitter     float64       // the share, 0 to 1, by which a delay may be longer or shorter
}

// DefaultBackoff retries twelve times in about an hour.
func DefaultBackoff() Backoff {
	return Backoff{MaxRetries: 12, Delay: time.Second, Multiplier: 2, MaxDelay: time.Hour, Jitter: 0.1}
}

// Retry implements [RetryStrategy].
func (b Backoff) Retry(failures int, _ error) (time.Duration, bool) {
	if failures > b.MaxRetries {
		return 0, false
	}
	if b.Delay <= 0 {
		return 0, true
	}
	limit := float64(transport.MaxWait)
	if b.MaxDelay > 0 {
		limit = min(limit, float64(b.MaxDelay))
	}
	// Capping before the jitter keeps long outages from ending in one stampede.
	delay := min(limit, float64(b.Delay)*math.Pow(max(b.Multiplier, 1), float64(failures-1)))
	delay *= 1 + b.Jitter*(2*rand.Float64()-1)
	return time.Duration(max(0, min(limit, delay))), true
}
