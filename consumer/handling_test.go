package consumer_test

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
)

func TestEventsAndLogTellAMessagesLife(t *testing.T) {
	bubble(t, func(r *rig) {
		r.act = func(ctx context.Context, _ job) error {
			switch len(r.started) {
			case 1:
				return messenger.Postpone(time.Second)
			case 2:
				return errDown
			case 3:
				panic("out of beans")
			}
			return job{Takes: 5 * ms}.do(ctx)
		}
		r.send("high", job{Name: "bad"}, messenger.InOrder("k"))
		r.send("high", job{Name: "good"}, messenger.InOrder("k"))
		logger := slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug}))
		r.start(consumer.Options{Limit: 4, Sleep: time.Hour, Logger: logger}).wantStop(consumer.MessageLimit).between(2005*ms, 2005*ms)

		kinds := r.kinds()
		dead := slices.Index(kinds, messenger.MessageDead)
		want := []messenger.EventKind{"worker started", "received", "postponed", "received", "failed", "received", "failed", "received", "handled", "worker stopped"}
		if dead < 7 || !slices.Equal(slices.Delete(kinds, dead, dead+1), want) {
			r.Errorf("the events were %q", r.kinds())
		}
		r.wantLogged(1, `level=INFO msg="worker started" transports=high,low`)
		r.wantLogged(4, `level=DEBUG msg=received type=job`)
		r.wantLogged(1, `level=WARN msg=failed type=job id=1 transport=high key=k attempt=1 retry_in=1s error="connection refused"`)
		r.wantLogged(1, `level=ERROR msg="dead letter" type=job id=1 transport=high key=k attempt=2 error="panic: out of beans" stack="goroutine`)
		r.wantLogged(1, `level=DEBUG msg=handled type=job id=2 transport=high key=k took=5ms`)
		r.wantLogged(1, `level=INFO msg="worker stopped" reason="message limit reached" handled=1 failed=2`)
		if last := r.only(r.first, "failed").History.Last(); !strings.Contains(last.Stack, "handling_test.go") || last.Host == "" {
			r.Errorf("the last attempt is %+v", last)
		}
	}, retries(1))
}

// Fault 7: what cannot be read is dead at once, and an unknown type after its retries.
func TestUnreadableMessagesBecomeDeadLetters(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{alter: func(d *transport.Delivery) {
			if d.ID == "3" {
				d.Defect = errDown
			}
		}})
		sent := []transport.Message{
			{Queue: "high", Type: "job", Body: []byte(`{"name": `)},
			{Queue: "high", Type: "job", Body: []byte(`{"name": 7}`)},
			{Queue: "high", Type: "job", Body: []byte(`{}`)},
			{Queue: "high", Type: "unknown", Body: []byte(`{ }`)},
		}
		_, err := r.first.Send(r.Context(), sent)
		r.must(err)
		r.start(consumer.Options{})
		r.wantLeft(r.first, "failed", 3)
		time.Sleep(3 * time.Second)
		for i, letter := range r.wantLeft(r.first, "failed", 4) {
			if string(letter.Body) != string(sent[i].Body) {
				r.Errorf("the body %q became %q", sent[i].Body, letter.Body)
			}
		}
		r.wantStarts()
	}, retries(2))
}

// Fault 17: a retry repeats only the handler that failed.
func TestRetryRepeatsOnlyTheFailedHandler(t *testing.T) {
	bubble(t, func(r *rig) {
		var ran string
		for _, name := range []string{"b", "c"} {
			messenger.Handle(r.bus, func(context.Context, job) error {
				if ran += name; name == "b" && strings.Count(ran, "b") < 3 {
					return errDown
				}
				return nil
			}, messenger.Named(name))
		}
		r.send("high", job{Name: "a"})
		r.start(consumer.Options{Limit: 3}).wait()
		r.wantStarts("a")
		if r.wantLeft(r.first, "high", 0); ran != "bcbb" {
			r.Errorf("ran %q", ran)
		}
	})
}

func TestFailureTransportNeverDrops(t *testing.T) {
	bubble(t, func(r *rig) {
		r.act = func(context.Context, job) error { return messenger.Permanent(errDown) }
		r.fill("high", 1, 0)
		r.drain(consumer.Options{})
		r.drain(consumer.Options{Transports: []consumer.Transport{{Name: "failed"}}})
		if letter := r.only(r.first, "failed"); letter.Origin != "high" || letter.Failures != 2 || time.Until(letter.DueAt) != time.Hour {
			r.Errorf("the dead letter is %+v", letter)
		}
	})
}

func TestThrottleStopsThePrefetchedMessagesOfItsTransport(t *testing.T) {
	bubble(t, func(r *rig) {
		r.act = func(context.Context, job) error {
			if len(r.started) == 100 {
				return messenger.Throttle(time.Minute)
			}
			return nil
		}
		high, low := r.fill("high", 500, 0), r.fill("low", 5, 0)
		r.start(consumer.Options{Sleep: time.Hour})
		time.Sleep(time.Minute - ms)
		r.wantStarts(append(high[:100], low...)...)
		time.Sleep(ms)
		r.wantLeft(r.first, "high", 0)
	})
}

func TestHandlerThatEndsItsGoroutineFails(t *testing.T) {
	bubble(t, func(r *rig) {
		r.act = func(context.Context, job) error {
			runtime.Goexit()
			return nil
		}
		r.fill("high", 2, 0)
		r.drain(consumer.Options{})
		if last := r.wantLeft(r.first, "failed", 2)[0].History.Last(); !strings.Contains(last.Error, "Goexit") {
			r.Errorf("the last attempt is %+v", last)
		}
	}, retries(0))
}

func TestSupersededMessageIsAnnounced(t *testing.T) {
	bubble(t, func(r *rig) {
		r.send("high", job{Name: "v1"}, messenger.LatestOnly("k"))
		r.send("high", job{Name: "v2"}, messenger.LatestOnly("k"))
		r.drain(consumer.Options{})
		r.wantStarts("v2")
		r.wantLogged(1, "level=INFO msg=superseded type=job id=1 transport=high key=k")
	})
}

func cancelOf(id string) transport.Notice {
	return transport.Notice{Kind: transport.CancelRequested, Queue: "high", ID: id}
}

func TestCancelReachesRunningAndBufferedMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		quick := r.fill("high", 100, 0)
		running, buffered := r.send("high", job{"running", time.Hour}), r.send("high", job{"buffered", time.Hour})
		r.send("high", job{Name: "last"})
		w := r.start(consumer.Options{StopWhenEmpty: true})
		for _, id := range []string{buffered, running, running, "unknown"} {
			r.first.tell(cancelOf(id))
		}
		w.wantStop(consumer.Empty).between(0, 0)
		r.wantStarts(append(quick, "running", "last")...)
		r.wantLeft(r.first, "high", 0)
		r.wantLogged(2, "msg=cancelled")
	})
}

func TestTenureEndsAHandlerAndStopsOthersFromStarting(t *testing.T) {
	bubble(t, func(r *rig) {
		tenure, end := context.WithCancel(r.Context())
		r.first.set(quirks{alter: func(d *transport.Delivery) {
			if d.Key != "" {
				d.Tenure = tenure
			}
		}})
		quick := r.fill("high", 100, 0)
		r.send("high", job{"running", time.Hour}, messenger.InOrder("a"))
		r.send("high", job{"buffered", 0}, messenger.InOrder("b"))
		r.start(consumer.Options{})
		synctest.Wait()
		r.first.set(quirks{claimErr: errDown})
		end()

		r.wantStarts(append(quick, "running")...)
		if left := r.wantLeft(r.first, "high", 2); left[0].Failures != 0 || r.held("high") != 0 {
			r.Errorf("left %+v", left[0])
		}
	})
}

func TestSuspectRunsAlone(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{roundTrip: ms, alter: func(d *transport.Delivery) {
			if d.Crashes = 1; strings.Contains(string(d.Body), "suspect") {
				d.Crashes = 2
			}
		}})
		r.act = func(ctx context.Context, j job) error {
			for range 2 {
				if depths, _ := r.first.Depth(ctx, []string{"high"}); j.Name == "suspect" && depths[0].Running != 1 {
					r.Errorf("the worker holds %d messages with a suspect running", depths[0].Running)
				}
				r.must(j.do(ctx))
			}
			return nil
		}
		r.fill("high", 200, ms)
		for range 1000 {
			r.send("high", job{"suspect", ms})
		}
		r.fill("high", 2000, ms)
		r.drain(consumer.Options{Concurrency: 8}).between(4*time.Second, 5*time.Second)

		_, settles := r.first.calls()
		if settled := len(slices.Concat(settles...)); len(r.starts()) != 3200 || settled > 3400 {
			r.Errorf("%d starts took %d settlements", len(r.starts()), settled)
		}
	})
}

func TestMessageThatKeepsCrashingIsDeadWithoutRunning(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{alter: func(d *transport.Delivery) {
			d.Crashes, d.LoneCrashes, d.History = 5, 3, transport.History{{Error: "exit status 7"}}
		}})
		r.fill("high", 1, 0)
		r.drain(consumer.Options{})
		r.wantStarts()
		if last := r.only(r.first, "failed").History.Last(); last.Error != "exit status 7" {
			r.Errorf("the last attempt is %+v", last)
		}
	})
}

func TestTheLogNamesTheOneHandlerThatFailed(t *testing.T) {
	bubble(t, func(r *rig) {
		messenger.Handle(r.bus, func(context.Context, job) error { return errDown }, messenger.Named("audit"))
		r.send("high", job{Name: "shared"})
		r.start(consumer.Options{Limit: 2}).wantStop(consumer.MessageLimit)
		r.wantLogged(2, `handler=audit error="connection refused"`)
	})
}
