package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/messenger/messenger/transport"
)

const (
	minBackoff = 25 * time.Millisecond
	maxBackoff = time.Second
	// reminder is the time between log lines about one outage.
	reminder = time.Minute
)

// An outage follows one kind of call to one store. Only the goroutine that
// makes those calls changes it, with the lock held.
type outage struct {
	task            string // what cannot be done, as in "claim messages"
	err             error  // nil while all is well
	since, loggedAt time.Time
	backoff         time.Duration
	retryAt         time.Time
}

func (c *consumer) newOutage(task string) *outage {
	o := &outage{task: task}
	c.outages = append(c.outages, o)
	return o
}

// persist repeats a call until it succeeds. It reports false if the worker
// stopped waiting, or waiting cannot help.
func (c *consumer) persist(ctx context.Context, o *outage, call func() error) bool {
	for {
		err := call()
		if err != nil && ctx.Err() != nil {
			return false
		}
		if c.note(o, err); err == nil || isSetupError(err) {
			return err == nil
		}
		select {
		case <-time.After(o.backoff):
		case <-ctx.Done():
			return false
		}
	}
}

func isSetupError(err error) bool {
	_, is := errors.AsType[*transport.SetupError](err)
	return is
}

// note records how a call went.
func (c *consumer) note(o *outage, err error) {
	switch {
	case isSetupError(err):
		c.update(func(now time.Time) { c.fail(now, err) })
	case err != nil:
		c.noteFailure(o, err)
	case o.err != nil:
		c.Logger.Info("can "+o.task+" again", "after", time.Since(o.since).Round(time.Millisecond))
		c.update(func(time.Time) { *o = outage{task: o.task} })
		c.bell.ring()
	}
}

func (c *consumer) noteFailure(o *outage, err error) {
	worthLogging := o.err == nil || time.Since(o.loggedAt) >= reminder
	c.update(func(now time.Time) {
		if o.err == nil {
			o.since = now
		}
		if worthLogging {
			o.loggedAt = now
		}
		o.err = err
		o.backoff = min(max(2*o.backoff, minBackoff), maxBackoff)
		o.retryAt = now.Add(o.backoff)
	})
	c.bell.ring()
	if worthLogging {
		c.Logger.Warn("cannot "+o.task+"; will keep trying", "error", err)
	}
}

// trouble describes the first outage, and is empty if there is none.
func (c *consumer) trouble() string {
	for _, o := range c.outages {
		if o.err != nil {
			return "cannot " + o.task + ": " + o.err.Error()
		}
	}
	return ""
}
