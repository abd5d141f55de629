package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

func TestDecide(t *testing.T) {
	const (
		s, hour               = time.Second, time.Hour
		retry, dead           = transport.Retry, transport.Dead
		failed, postponed     = messenger.MessageFailed, messenger.MessagePostponed
		release, released     = transport.Release, messenger.MessageReleased
		cancel, cancelledKind = transport.Cancel, messenger.MessageCancelled
	)
	var (
		boom      = errors.New("boom")
		permanent = messenger.Permanent(boom)
		never     = messenger.Backoff{}
		hourly    = messenger.Backoff{MaxRetries: messenger.Unlimited, Delay: hour}
	)
	each := func(errs ...error) (f messenger.Failures) {
		for _, err := range errs {
			f = append(f, messenger.Failure{Err: err})
		}
		return f
	}
	type want struct {
		action      transport.Action
		kind        messenger.EventKind
		delay, hold time.Duration
		failures    int
	}
	for _, c := range []struct {
		name              string
		err, interruption error
		failures          int
		homeless          bool
		want              want
	}{
		{name: "success", want: want{transport.Done, messenger.MessageHandled, 0, 0, 0}},
		{name: "first failure", err: each(boom), want: want{retry, failed, s, 0, 1}},
		{name: "last retry", err: each(boom), failures: 2, want: want{retry, failed, 4 * s, 0, 3}},
		{name: "retries used up", err: each(boom), failures: 3, want: want{dead, failed, 0, 0, 4}},
		{name: "no handler", err: each(messenger.ErrNoHandler), want: want{retry, failed, s, 0, 1}},
		{name: "permanent", err: each(fmt.Errorf("wrapped: %w", permanent)), want: want{dead, failed, 0, 0, 1}},
		{name: "no failure transport", err: each(permanent), homeless: true, want: want{retry, failed, hour, 0, 1}},
		{name: "retry after", err: each(messenger.RetryAfter(hour, boom)), want: want{retry, failed, hour, 0, 1}},
		{name: "retry after, used up", err: each(messenger.RetryAfter(hour, boom)), failures: 3, want: want{dead, failed, 0, 0, 4}},
		{name: "postpone", err: each(messenger.Postpone(hour)), failures: 3, want: want{retry, postponed, hour, 0, 3}},
		{name: "throttle", err: each(messenger.Throttle(hour)), want: want{retry, postponed, hour, hour, 0}},
		{name: "negative delay", err: each(messenger.Throttle(-s)), want: want{retry, postponed, 0, 0, 0}},
		{name: "endless delay", err: each(messenger.Throttle(math.MaxInt64)), want: want{retry, postponed, transport.MaxWait, transport.MaxWait, 0}},
		{name: "handler gives up sooner", err: messenger.Failures{{Err: boom, Retry: never}}, want: want{dead, failed, 0, 0, 1}},
		{name: "handler goes on longer", err: messenger.Failures{{Err: boom, Retry: hourly}}, failures: 9, want: want{retry, failed, hour, 0, 10}},
		{name: "one of two is permanent", err: each(permanent, boom), want: want{retry, failed, s, 0, 1}},
		{name: "both are permanent", err: each(permanent, permanent), want: want{dead, failed, 0, 0, 1}},
		{name: "one fails, one postpones", err: each(boom, messenger.Postpone(hour)), want: want{retry, failed, hour, 0, 1}},
		{name: "grace ended", err: each(context.Canceled), interruption: errStopping, failures: 3, want: want{release, released, 0, 0, 3}},
		{name: "tenure ended", err: each(permanent), interruption: errTenure, want: want{release, released, 0, 0, 0}},
		{name: "timed out before the stop", err: each(messenger.ErrTimeout), interruption: errStopping, want: want{retry, failed, s, 0, 1}},
		{name: "cancelled", err: each(boom), interruption: cancellation{"1"}, want: want{cancel, cancelledKind, 0, 0, 0}},
		{name: "cancelled too late", interruption: cancellation{"1"}, want: want{transport.Done, messenger.MessageHandled, 0, 0, 0}},
		{name: "another of its batch cancelled", err: each(cancellation{"2"}), interruption: cancellation{"2"}, want: want{release, released, 0, 0, 0}},
		{name: "defect", err: verdict(&transport.Delivery{Defect: boom}, 3), want: want{dead, failed, 0, 0, 1}},
		{name: "crashes", err: verdict(&transport.Delivery{LoneCrashes: 3}, 3), want: want{dead, failed, 0, 0, 0}},
	} {
		t.Run(c.name, func(t *testing.T) {
			end := endingOf(transport.Record{Failures: c.failures}, c.err)
			if end.interruption = c.interruption; c.homeless {
				end.failureQueue = ""
			}
			o := decide(end)
			if got := (want{o.Action, o.kind, o.Delay, o.Hold, o.Record.Failures}); got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			if recorded := len(o.Record.History) == 1; recorded != (o.kind == failed) {
				t.Errorf("the history is %+v", o.Record.History)
			}
			if moves := o.Queue == "failed" && o.Record.Origin == "jobs"; moves != (o.Action == dead) {
				t.Errorf("the queue is %q and the origin %q", o.Queue, o.Record.Origin)
			}
		})
	}
}

func endingOf(record transport.Record, err error) ending {
	jobs := &messenger.Transport{Retry: messenger.Backoff{MaxRetries: 3, Delay: time.Second, Multiplier: 2}}
	d := &transport.Delivery{ID: "1", Message: transport.Message{Queue: "jobs", Record: record}}
	return ending{envelope: jobs.Open(d), err: err, failureQueue: "failed", host: "here", at: time.Unix(1, 0)}
}

// Fault 12: postponing, however often, does not lengthen the first failure's delay.
func TestPostponingCostsNothing(t *testing.T) {
	var record transport.Record
	for range 50 {
		record = decide(endingOf(record, messenger.Postpone(time.Minute))).Record
	}
	if o := decide(endingOf(record, errors.New("boom"))); o.Delay != time.Second || len(o.Record.History) != 1 {
		t.Errorf("got %+v", o)
	}
}

func TestRecordKeepsSuccessesAndTheStack(t *testing.T) {
	for _, interruption := range []error{nil, errStopping} {
		end := endingOf(transport.Record{Handled: []string{"a"}}, messenger.Failures{{Err: &messenger.PanicError{Value: "oops", Stack: "main.go:1"}}})
		end.envelope.Handled, end.interruption = []messenger.Handled{{Handler: "b"}}, interruption
		record := decide(end).Record
		if !slices.Equal(record.Handled, []string{"a", "b"}) {
			t.Errorf("handled %q", record.Handled)
		}
		if want := (transport.Attempt{At: end.at, Host: "here", Error: "panic: oops", Stack: "main.go:1"}); interruption == nil && record.History.Last() != want {
			t.Errorf("the history is %+v", record.History)
		}
	}
}

func TestCrashVerdictKeepsTheCause(t *testing.T) {
	end := endingOf(transport.Record{History: transport.History{{Error: "signal: killed"}}}, nil)
	d := end.envelope.Received.Delivery
	if d.Crashes, d.LoneCrashes = 9, 2; verdict(d, 3) != nil {
		t.Error("crashes in company were counted")
	}
	d.LoneCrashes = 3
	end.err = verdict(d, 3)
	if o := decide(end); o.Record.History.Last().Error != "signal: killed" || !strings.Contains(o.err.Error(), "3 times: signal: killed") {
		t.Errorf("got %+v", o)
	}
}
