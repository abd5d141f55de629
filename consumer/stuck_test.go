package consumer_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
)

// deafen makes the job named "stuck" ignore its context until the function
// returned is called, which stands for the end of the process.
func (r *rig) deafen() (exit func()) {
	process, exit := context.WithCancel(r.Context())
	r.act = func(ctx context.Context, j job) error {
		if j.Name != "stuck" {
			return j.do(ctx)
		}
		<-process.Done()
		return ctx.Err()
	}
	return exit
}

// startProcess starts a worker that may be abandoned, and notes what high held at that moment.
func (r *rig) startProcess(options consumer.Options) (w *worker, atExit *[]*transport.Delivery) {
	exit := r.deafen()
	atExit = new([]*transport.Delivery)
	options.Hooks.Abandon = func(reason string) {
		if *atExit = r.first.Messages("high"); !strings.Contains(reason, "job 1 did not return") {
			r.Errorf("abandoned because %q", reason)
		}
		exit()
	}
	return r.start(options), atExit
}

func TestStuckHandlerCostsItsProcessOnceTheOthersFinish(t *testing.T) {
	bubble(t, func(r *rig) {
		r.send("high", job{Name: "stuck"})
		r.send("low", job{"slow", 20 * time.Second})
		r.send("low", job{Name: "late"}, messenger.Delay(5*time.Second))
		w, atExit := r.startProcess(consumer.Options{Concurrency: 3})
		w.wantStop(consumer.Stuck).between(20*time.Second, 20*time.Second)

		r.only(r.first, "low")
		if stuck := (*atExit)[0]; stuck.Failures != 1 || !strings.Contains(stuck.History.Last().Error, "timed out") {
			r.Errorf("at the exit the message was %+v", stuck)
		}
	}, timeout(time.Second))
}

func TestOthersAreReleasedIfTheyOutlastTheGrace(t *testing.T) {
	bubble(t, func(r *rig) {
		r.send("high", job{Name: "stuck"})
		r.send("low", job{"slow", time.Hour})
		w, _ := r.startProcess(consumer.Options{Concurrency: 2, Grace: 10 * time.Second})
		w.wantStop(consumer.Stuck).between(13*time.Second, 14*time.Second)
		if r.only(r.first, "failed"); r.only(r.first, "low").Failures != 0 {
			r.Error("the other message was charged")
		}
	}, timeout(time.Second), retries(0))
}

// Fault 8: a stuck handler's key is freed only once its process has gone, even
// when the message is to be dead or cancelled.
func TestStuckHandlerKeepsItsKeyPastTheExit(t *testing.T) {
	for end, deadLetters := range map[string]int{"timeout": 1, "cancel": 0} {
		bubble(t, func(r *rig) {
			id := r.send("high", job{Name: "stuck"}, messenger.InOrder("k"))
			r.send("high", job{Name: "next"}, messenger.InOrder("k"))
			w, atExit := r.startProcess(consumer.Options{})
			if end == "cancel" {
				r.first.tell(cancelOf(id))
			}
			w.wantStop(consumer.Stuck)
			if len(*atExit) != 2 || time.Until((*atExit)[0].DueAt) < 3*time.Second {
				r.Fatalf("after a %s, the key was not held at the exit", end)
			}

			r.start(consumer.Options{})
			r.wantStarts("stuck")
			time.Sleep(10 * time.Second)
			r.wantStarts("stuck", "next")
			r.wantLeft(r.first, "high", 0)
			for _, letter := range r.wantLeft(r.first, "failed", deadLetters) {
				if letter.Failures != 1 || len(letter.Handled) != 0 || letter.Origin != "high" || !strings.Contains(letter.History.Last().Error, "timed out") {
					r.Errorf("the dead letter is %+v", letter)
				}
			}
		}, timeout(time.Minute), retries(0))
	}
}

func TestStuckHandlerKeepsItsStrategyAndEarlierSuccesses(t *testing.T) {
	bubble(t, func(r *rig) {
		messenger.Handle(r.bus, func(ctx context.Context, _ job) error { return r.act(ctx, job{Name: "stuck"}) },
			messenger.Timeout(time.Second), messenger.Retry(messenger.Backoff{MaxRetries: 1, Delay: time.Hour}))
		r.send("high", job{Name: "first"})
		w, _ := r.startProcess(consumer.Options{})
		w.wantStop(consumer.Stuck)
		if left := r.only(r.first, "high"); !slices.Equal(left.Handled, []string{"main"}) || time.Until(left.DueAt) != time.Hour {
			r.Errorf("left %+v", left)
		}
	})
}

func TestIgnoredTenureEndsTheProcessWithoutTheStore(t *testing.T) {
	bubble(t, func(r *rig) {
		tenure, end := context.WithCancel(r.Context())
		r.first.set(quirks{settleErr: errDown, alter: func(d *transport.Delivery) {
			if d.Key != "" {
				d.Tenure = tenure
			}
		}})
		r.send("high", job{Name: "stuck"}, messenger.InOrder("k"))
		r.send("high", job{"other", time.Hour})
		w, atExit := r.startProcess(consumer.Options{Concurrency: 2})
		synctest.Wait()
		end()
		w.wantStop(consumer.Stuck).between(2*time.Second, 3500*ms)
		if len(*atExit) != 2 {
			r.Error("the process was not abandoned")
		}
	})
}

func TestWithoutTheHookAStuckHandlerIsWaitedFor(t *testing.T) {
	bubble(t, func(r *rig) {
		exit := r.deafen()
		r.send("high", job{Name: "stuck"}, messenger.InOrder("k"))
		r.send("high", job{Name: "late"}, messenger.Delay(10*time.Second))
		w := r.start(consumer.Options{Concurrency: 2, StopWhenEmpty: true})
		time.Sleep(time.Minute)
		r.wantStarts("stuck", "late")
		r.wantLogged(1, "ignores the end of its context; waiting for it")
		exit()
		w.wantStop(consumer.Empty)
		r.only(r.first, "failed")
	}, timeout(time.Second), retries(0))
}

func TestHandlerThatIgnoresTheStopIsGivenUpAtNoCost(t *testing.T) {
	bubble(t, func(r *rig) {
		r.deafen()
		r.send("high", job{Name: "stuck"})
		w := r.start(consumer.Options{Grace: time.Second})
		synctest.Wait()
		w.interrupt()
		w.wantStop(consumer.Interrupted).between(3*time.Second, 3*time.Second)
		if left := r.only(r.first, "high"); left.Failures != 0 || time.Until(left.DueAt) > 0 {
			r.Errorf("left %+v", left)
		}
	})
}

func TestTenureThatEndsAfterItsHandlerFindsNothingStuck(t *testing.T) {
	bubble(t, func(r *rig) {
		tenure, end := context.WithCancel(r.Context())
		r.first.set(quirks{alter: func(d *transport.Delivery) { d.Tenure = tenure }})
		r.bus.Observe(func(_ context.Context, e messenger.Event) {
			if e.Kind == messenger.MessageHandled {
				time.Sleep(10 * time.Second) // as one that writes to a database that is away
			}
		})
		r.send("high", job{Name: "quick"}, messenger.InOrder("k"))
		w, _ := r.startProcess(consumer.Options{})
		synctest.Wait()
		end()
		time.Sleep(time.Minute)
		w.interrupt()
		w.wantStop(consumer.Interrupted)
		r.wantLogged(0, "a handler ignores")
	})
}
