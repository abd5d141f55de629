package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

const (
	// homelessDelay is the wait of a dead letter that has no failure transport to go to.
	homelessDelay = time.Hour
	// exitDelay is ample time for this process to exit.
	exitDelay = 5 * time.Second
)

// The causes with which the worker ends a handler's context.
var (
	errStopping = errors.New("the worker is stopping")
	errTenure   = errors.New("the worker's lease may have run out")
)

type cancellation struct{ id string }

func (c cancellation) Error() string { return "an operator cancelled message " + c.id }

// A fatality is a reason for a dead letter that the message's history already gives.
type fatality struct{ text string }

func (f fatality) Error() string { return f.text }

// verdict returns the result of a delivery that must not be run, or nil.
func verdict(d *transport.Delivery, maxCrashes int) error {
	switch last := d.History.Last(); {
	case last.Sentence == transport.ToCancel:
		return cancellation{d.ID}
	case last.Sentence == transport.ToDie && d.Failures > 0 && d.Origin == "": // else it has died, and gets another chance
		return fatality{last.Error}
	case d.Defect != nil:
		return messenger.Permanent(d.Defect)
	case d.LoneCrashes >= maxCrashes:
		often := "once"
		if d.LoneCrashes > 1 {
			often = fmt.Sprintf("%d times", d.LoneCrashes)
		}
		return fatality{"it crashed its worker " + often + ": " + cmp.Or(last.Error, "the cause is unknown")}
	}
	return nil
}

// An ending is how a delivery's run ended.
type ending struct {
	envelope     *messenger.Envelope
	err          error // of the handlers, or the verdict
	interruption error // the cause with which the worker ended their context, if it did
	failureQueue string
	at           time.Time
	host         string
}

// An outcome is what follows from an ending.
type outcome struct {
	transport.Settlement
	kind messenger.EventKind
	err  error
	// afterwards is published once the store has accepted the settlement.
	afterwards *messenger.Event
}

// decide is the whole policy of what a handler's result means.
func decide(end ending) outcome {
	d := end.envelope.Received.Delivery
	o := outcome{Settlement: transport.Settlement{Delivery: d}, err: end.err}
	if end.err == nil {
		o.Action, o.kind = transport.Done, messenger.MessageHandled
		return o
	}
	o.Record = recordSoFar(end.envelope)

	cancelled := cancellation{d.ID}
	switch {
	case errors.Is(end.interruption, cancelled), errors.Is(end.err, cancelled):
		o.Action, o.kind = transport.Cancel, messenger.MessageCancelled
	case end.interruption != nil && !errors.Is(end.err, messenger.ErrTimeout): // our doing, so it costs nothing
		o.Action, o.kind = transport.Release, messenger.MessageReleased
	default:
		o.fail(end)
	}
	return o
}

func recordSoFar(e *messenger.Envelope) transport.Record {
	record := e.Received.Record
	record.Handled = slices.Clone(record.Handled)
	for _, handled := range e.Handled {
		record.Handled = append(record.Handled, handled.Handler)
	}
	return record
}

func (o *outcome) fail(end ending) {
	o.Action, o.kind = transport.Retry, messenger.MessageFailed
	if _, fatal := errors.AsType[fatality](end.err); fatal {
		if len(o.Record.History) == 0 {
			o.Record.History = o.Record.History.With(end.attempt())
		}
		o.die(end.failureQueue)
		return
	}

	w := wishes(end.err, end.envelope.Received.Transport.Retry, o.Record.Failures+1)
	o.Delay, o.Hold = min(w.delay, transport.MaxWait), min(w.hold, transport.MaxWait)
	if !w.failed {
		o.kind = messenger.MessagePostponed
		return
	}
	o.Record.Failures++
	o.Record.History = o.Record.History.With(end.attempt())
	if !w.again {
		o.die(end.failureQueue)
	}
}

func (o *outcome) die(failureQueue string) {
	if failureQueue == "" {
		o.Delay = homelessDelay
		return
	}
	o.Action, o.Queue, o.Delay = transport.Dead, failureQueue, 0
	o.Record.Origin = cmp.Or(o.Record.Origin, o.Delivery.Queue)
}

func (end ending) attempt() transport.Attempt {
	attempt := transport.Attempt{At: end.at, Host: end.host, Error: end.err.Error()}
	if panicked, ok := errors.AsType[*messenger.PanicError](end.err); ok {
		attempt.Stack = panicked.Stack
	}
	return attempt
}

// A wish is what the handlers that did not succeed ask for, taken together: the
// message lives while any of them wants it again, and waits as long as any asks.
type wish struct {
	failed, again bool
	delay, hold   time.Duration
}

func wishes(err error, fallback messenger.RetryStrategy, failures int) (w wish) {
	each, ok := errors.AsType[messenger.Failures](err)
	if !ok {
		each = messenger.Failures{{Err: err}}
	}
	for _, failure := range each {
		if failure.Retry == nil {
			failure.Retry = fallback
		}
		one := wishOf(failure, failures)
		w = wish{w.failed || one.failed, w.again || one.again, max(w.delay, one.delay), max(w.hold, one.hold)}
	}
	return w
}

func wishOf(failure messenger.Failure, failures int) wish {
	var advice messenger.Advice
	if given, ok := errors.AsType[*messenger.Advice](failure.Err); ok {
		advice = *given
	}
	switch advice.Kind {
	case messenger.AdviseDead:
		return wish{failed: true}
	case messenger.AdvisePostpone:
		return wish{again: true, delay: advice.Delay}
	case messenger.AdviseThrottle:
		return wish{again: true, delay: advice.Delay, hold: advice.Delay}
	}
	delay, again := failure.Retry.Retry(failures, failure.Err)
	switch {
	case !again:
		delay = 0
	case advice.Kind == messenger.AdviseRetry:
		delay = advice.Delay
	}
	return wish{failed: true, again: again, delay: delay}
}

// outlastProcess changes the outcome of a message whose handler is still
// running, so that its key stays taken until this process has gone.
func (o *outcome) outlastProcess(end ending) {
	switch o.Action {
	case transport.Dead:
		o.Record.Origin = o.Delivery.Origin
		o.Record.History[len(o.Record.History)-1].Sentence = transport.ToDie
	case transport.Cancel:
		attempt := end.attempt()
		attempt.Sentence = transport.ToCancel
		o.Record.History, o.kind = o.Record.History.With(attempt), messenger.MessagePostponed
	}
	if o.Delivery.KeyMode == transport.Latest {
		o.Delay = 0 // a newer version cannot replace this one until it is due
	}
	o.Action, o.Queue, o.Delay, o.Lingers = transport.Retry, "", max(o.Delay, exitDelay), exitDelay
}
