// Package alerts tells people of dead letters, old messages and crashing pools.
//
// Each destination has a queue of its own in the database, so that one which is
// down holds up no other, and a record of what it has been told. Any number of
// processes watch. The one that changes the record stores the alert in the same
// transaction, and any that has the destination delivers it. Alerts are retried
// for ever, so they never become dead letters and raise no alerts themselves.
package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A Destination is someone to tell, and of what.
type Destination struct {
	// Name is the same on every host that has this destination. It is stored, so it holds no secret.
	Name string

	DeadLetters, CrashLoops bool
	OlderThan               time.Duration // zero for no alerts on old messages
	Transport               string        // that OlderThan applies to; empty for any

	// Format makes the body that Handle gets.
	Format Format
	Handle messenger.HandlerFunc
}

func (d *Destination) queue() string { return sqlqueue.Alerts + d.Name }

// Timing says how soon and how often alerts go out. A zero field has its default.
type Timing struct {
	Poll time.Duration
	// Digest is the least time between alerts on dead letters. It doubles for as long as they keep coming.
	Digest time.Duration
	// Reminder is the time between alerts on one transport's old messages, and the most between digests.
	Reminder time.Duration
	// Farewell bounds the last look and delivery of a process that is stopping.
	Farewell time.Duration
}

// Options describe a [Watch].
type Options struct {
	Bus          *messenger.Bus
	Store        *sqlqueue.Store
	Logger       *slog.Logger
	Destinations []Destination
	CrashLoops   *CrashLoops
	Timing       Timing
}

// A Watch raises and delivers the alerts of one process.
type Watch struct {
	Options
	ops      *ops.Ops
	couriers []*courier
	subjects []*subject
}

// A subject is one thing to keep looking at.
type subject struct {
	look  func(ctx context.Context) error
	every time.Duration
	next  time.Time
}

// New does no I/O.
func New(o Options) *Watch {
	t := o.Timing
	o.Timing = Timing{cmp.Or(t.Poll, time.Second), cmp.Or(t.Digest, 30*time.Second), cmp.Or(t.Reminder, time.Hour), cmp.Or(t.Farewell, 10*time.Second)}
	w := &Watch{Options: o, ops: ops.New(o.Bus, o.Store)}
	for i := range w.Destinations {
		w.couriers = append(w.couriers, newCourier(&w.Destinations[i], w.Store, w.Logger))
	}
	w.subjects = append(w.deadLetterSubjects(), w.oldMessageSubjects()...)
	w.subjects = append(w.subjects, &subject{look: w.raiseCrashLoops}, &subject{look: w.ringCouriers})
	return w
}

// Run watches through any outage until ctx ends. It then looks once more and
// delivers what is due, so that a short run still tells of its dead letters.
func (w *Watch) Run(ctx context.Context) error {
	lasting, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(w.Timing.Farewell, cutOff) })()

	watching, delivered := make(chan struct{}), make(chan struct{})
	go func() {
		var couriers sync.WaitGroup
		for _, c := range w.couriers {
			couriers.Go(func() { c.run(lasting, watching) })
		}
		couriers.Wait()
		close(delivered)
	}()
	w.keepLooking(ctx, lasting)
	close(watching)

	select {
	case <-delivered:
	case <-lasting.Done():
	}
	select {
	case <-delivered:
	case <-time.After(time.Second): // a Go function that ignores its context must not hold the process
	}
	return nil
}

func (w *Watch) keepLooking(until, ctx context.Context) {
	for failing := false; ; {
		last := until.Err() != nil
		err := w.look(ctx, last)
		if err != nil && !failing {
			w.Logger.Warn("cannot look for anything to raise an alert on", "error", err)
		}
		if failing = err != nil; last {
			return
		}
		clock.Sleep(until, w.Timing.Poll)
	}
}

// look gives a subject that was slow to look at a longer rest, to spare the database.
func (w *Watch) look(ctx context.Context, last bool) error {
	const restPerWork, longestRest = 20, time.Minute
	if err := w.Store.Ready(ctx); err != nil {
		return err
	}
	var errs []error
	for _, s := range w.subjects {
		if began := time.Now(); last || began.After(s.next) {
			err := s.look(ctx)
			if errs = append(errs, err); err == nil {
				s.next = began.Add(min(max(s.every, time.Since(began)*restPerWork), longestRest))
			}
		}
	}
	return errors.Join(errs...)
}

// tell is one turn on a subject. decide changes what was told and returns the
// alert, if there is one. If another host was quicker, both are dropped.
func tell[Told any](ctx context.Context, w *Watch, d *Destination, subject string, decide func(told *Told, now time.Time) (*Alert, error)) error {
	state, err := w.Store.ReadAlertState(ctx, d.Name+" "+subject)
	if err != nil {
		return err
	}
	var told Told
	_ = json.Unmarshal([]byte(state.Told), &told) // none, or one that cannot be read, is as if nothing was told
	before := encode(told)
	alert, err := decide(&told, state.Now)
	if state.Told = string(encode(told)); err != nil || state.Told == string(before) {
		return err
	}
	if alert == nil {
		return w.Store.RaiseAlerts(ctx, state)
	}
	alert.At, alert.Database = state.Now.UTC(), w.Store.String()
	return w.Store.RaiseAlerts(ctx, state, transport.Message{Queue: d.queue(), Type: messageType, Body: d.Format(*alert)})
}

// tellAtMost raises an alert unless the same subject had one within every.
func (w *Watch) tellAtMost(ctx context.Context, d *Destination, subject string, every time.Duration, alert Alert) error {
	return tell(ctx, w, d, subject, func(last *time.Time, now time.Time) (*Alert, error) {
		if now.Sub(*last) < every {
			return nil, nil //nolint:nilnil // no alert
		}
		*last = now
		return &alert, nil
	})
}

func encode[T any](plain T) []byte {
	data, _ := json.Marshal(plain) // plain data always encodes
	return data
}
