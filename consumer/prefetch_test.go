package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
)

func TestSlowHandlersGetNoPrefetch(t *testing.T) {
	bubble(t, func(r *rig) {
		names := r.fill("high", 20, 60*ms)
		r.drain(consumer.Options{})
		r.wantStarts(names...)
		claims, _ := r.first.calls()
		if i := slices.IndexFunc(claims, func(c transport.Claim) bool { return c.Count != 1 || c.Ready != 1 }); i >= 0 {
			r.Errorf("claim %d was %+v, want one message for one ready runner", i, claims[i])
		}
	})
}

func TestQuickHandlersGetLargeBatches(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{roundTrip: ms})
		names := r.fill("high", 10_000, 0)
		r.drain(consumer.Options{})
		r.wantStarts(names...)
		claims, settles := r.first.calls()
		if len(claims) > 20 || len(settles) > 30 {
			r.Errorf("it took %d claims and %d settles", len(claims), len(settles))
		}
		if slices.ContainsFunc(claims, func(c transport.Claim) bool { return c.Count > 2000 }) ||
			slices.ContainsFunc(settles, func(s []transport.Settlement) bool { return len(s) > 2000 }) {
			r.Error("a batch had over 2000 messages")
		}
	})
}

func TestRunnersStayBusyWithADistantStore(t *testing.T) {
	for _, c := range []struct {
		concurrency, messages int
		takes                 time.Duration
	}{{100, 10_000, 10 * ms}, {1, 200, 10 * ms}, {1, 5000, ms / 5}, {8, 4000, 2 * ms}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.first.set(quirks{roundTrip: 2 * ms})
				r.fill("low", c.messages, c.takes)
				ideal := c.takes * time.Duration(c.messages/c.concurrency)
				r.drain(consumer.Options{Concurrency: c.concurrency}).between(ideal, ideal*100/95)
			})
		})
	}
}

// Fault 28: slow messages prefetched after quick ones go back for other workers.
func TestNoWorkerSitsOnSlowMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("high", 3000, 0)
		r.fill("low", 8, time.Second)
		r.start(consumer.Options{})
		time.Sleep(51 * ms)
		if held := r.held("low"); held != 1 {
			r.Errorf("the worker holds %d slow messages, want only the one that it runs", held)
		}
		for range 3 {
			r.start(consumer.Options{})
		}
		time.Sleep(2100 * ms)
		r.wantLeft(r.first, "low", 0)
	})
}

func TestOrderSurvivesAHandBack(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{roundTrip: 3 * ms})
		var names []string
		for i := range 2000 {
			j := job{Name: strconv.Itoa(i)}
			if i%100 == 99 {
				j.Takes = time.Duration(40+i/100) * ms
			}
			names = append(names, j.Name)
			r.send("high", j)
		}
		r.drain(consumer.Options{})
		r.wantStarts(names...)
	})
}

func TestLargeBodiesBoundThePrefetch(t *testing.T) {
	bubble(t, func(r *rig) {
		large := messenger.Raw{Type: "large", Body: []byte(strconv.Quote(strings.Repeat("x", 1<<20)))}
		messenger.HandleRaw(r.bus, "large", func(context.Context, *messenger.Envelope) error {
			time.Sleep(ms / 10)
			return nil
		})
		for range 30 {
			r.send("high", large)
		}
		r.drain(consumer.Options{})
		claims, _ := r.first.calls()
		if i := slices.IndexFunc(claims, func(c transport.Claim) bool { return c.Count > 9 || c.Bytes > 8<<20 }); i >= 0 {
			r.Errorf("claim %d was %+v", i, claims[i])
		}
	})
}

func TestIdleWorkerOnlyPolls(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(consumer.Options{Concurrency: 8})
		time.Sleep(10*time.Second - ms)
		if claims, settles := r.first.calls(); len(claims) != 100 || len(settles) != 0 {
			r.Errorf("made %d claims and %d settles in 10 s, want 100 and none", len(claims), len(settles))
		}
	})
}

func TestIdleWorkerWakesForNoticesAndDueTimes(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(consumer.Options{Sleep: time.Hour})
		time.Sleep(time.Second)
		r.send("low", job{Name: "now"})
		r.send("low", job{Name: "later"}, messenger.Delay(70*ms))
		r.wantStarts("now")
		if left := r.only(r.first, "low"); !strings.Contains(string(left.Body), "later") {
			r.Errorf("an idle worker has not settled %s", left.Body)
		}
		time.Sleep(70 * ms)
		r.wantStarts("now", "later")
	})
}

func TestPollingAloneFindsMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{silent: true})
		r.start(consumer.Options{})
		time.Sleep(10 * ms)
		r.send("low", job{Name: "a"})
		time.Sleep(90 * ms)
		r.wantStarts("a")
	})
}

func TestBusyWorkerSettlesWithinMilliseconds(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("high", 100, 0)
		r.fill("high", 5, time.Second)
		r.start(consumer.Options{})
		time.Sleep(5 * ms)
		r.wantLeft(r.first, "high", 5)
	})
}

func TestSettlingAKeyFetchesItsNextMessage(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{silent: true, roundTrip: ms})
		for i := range 1000 {
			r.send("high", job{Name: strconv.Itoa(i)}, messenger.InOrder(strconv.Itoa(i%100)))
		}
		r.drain(consumer.Options{Sleep: time.Hour, Concurrency: 4}).between(0, 40*ms)
		if claims, _ := r.first.calls(); len(claims) > 15 {
			r.Errorf("10 rounds of 100 keys took %d claims, so some did not wait for the settles", len(claims))
		}
	})
}

func TestClaimsNarrowToTheKeysThatThereAre(t *testing.T) {
	bubble(t, func(r *rig) {
		const keys, rounds = 300, 20
		r.first.set(quirks{silent: true, roundTrip: ms})
		for i := range keys * rounds {
			r.send("high", job{Name: strconv.Itoa(i)}, messenger.InOrder(strconv.Itoa(i%keys)))
		}
		r.drain(consumer.Options{Sleep: time.Hour, Concurrency: 4})
		claims, _ := r.first.calls()
		if asked := claims[len(claims)/2].Count; asked != keys/2 {
			r.Errorf("a claim midway asked for %d messages, want %d", asked, keys/2)
		}
	})
}

func TestWakeUpAsksForOneMessageOnlyWhileTheyTrickle(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(consumer.Options{Sleep: time.Hour, Concurrency: 8})
		askedOnWaking := func(messages int) int {
			time.Sleep(time.Second)
			before, _ := r.first.calls()
			_, err := messenger.DispatchAll(r.Context(), r.bus, slices.Repeat([]job{{Name: "j"}}, messages), messenger.To("low"))
			r.must(err)
			after, _ := r.first.calls()
			r.wantLeft(r.first, "low", 0)
			return after[len(before)].Count
		}
		askedOnWaking(1)
		if trickle, burst, afterBurst := askedOnWaking(1), askedOnWaking(5), askedOnWaking(5); trickle != 1 || burst != 1 || afterBurst < 8 {
			r.Errorf("asked for %d in a trickle, %d at a burst and %d after it; want 1, 1 and 8 or more", trickle, burst, afterBurst)
		}
	})
}
