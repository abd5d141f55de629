package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
)

// onEitherLayout runs a test with high and low in one store, and in two.
func onEitherLayout(t *testing.T, test func(r *rig)) {
	t.Run("one store", func(t *testing.T) { bubble(t, test) })
	t.Run("two stores", func(t *testing.T) { bubble(t, test, twoStores) })
}

func TestLimitTakesExactlyThatManyInOrder(t *testing.T) {
	onEitherLayout(t, func(r *rig) {
		low, high := r.fill("low", 900, 0), r.fill("high", 300, 0)
		w := r.start(consumer.Options{Limit: 700}).wantStop(consumer.MessageLimit)

		r.wantStarts(append(high, low[:400]...)...)
		if w.result.Received != 700 || w.result.Handled != 700 {
			r.Errorf("the result is %+v", w.result)
		}
		for _, d := range r.wantLeft(r.second, "low", 500) {
			if d.Token != 0 {
				r.Fatalf("message %s, past the limit, was claimed", d.ID)
			}
		}
	})
}

// Fault 27: an urgent message overtakes a long backlog, prefetched part and all.
func TestUrgentMessageIsNext(t *testing.T) {
	onEitherLayout(t, func(r *rig) {
		r.first.set(quirks{roundTrip: ms})
		r.fill("low", 3000, 0)
		r.act = func(_ context.Context, j job) error {
			if j.Name == "low2000" {
				r.send("high", job{Name: "urgent"})
			}
			return nil
		}
		r.drain(consumer.Options{})
		if at := slices.Index(r.starts(), "urgent"); at != 2001 {
			r.Errorf("the urgent message was number %d, want 2001", at)
		}
	})
}

// Fault 27: so does one that was delayed, once it is due.
func TestDelayedUrgentMessageIsNextOnceDue(t *testing.T) {
	onEitherLayout(t, func(r *rig) {
		r.fill("low", 2000, ms)
		r.send("high", job{Name: "urgent"}, messenger.Delay(time.Second+ms/2))
		r.drain(consumer.Options{Sleep: time.Hour})
		if at := slices.Index(r.starts(), "urgent"); at != 1001 {
			r.Errorf("the urgent message was number %d, want 1001", at)
		}
	})
}

func TestEachClaimAsksTheEarlierStoreFirst(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{silent: true})
		r.fill("low", 3, time.Second)
		w := r.start(consumer.Options{Sleep: time.Hour, StopWhenEmpty: true})
		time.Sleep(1500 * ms)
		r.send("high", job{Name: "urgent"})
		w.wait()
		r.wantStarts("low0", "low1", "urgent", "low2")
	}, twoStores)
}

func TestTrickleOfUrgentMessagesLeavesRoomForTheRest(t *testing.T) {
	onEitherLayout(t, func(r *rig) {
		r.first.set(quirks{roundTrip: 2 * ms})
		r.second.set(quirks{roundTrip: 2 * ms})
		r.fill("low", 6000, ms/10)
		r.start(consumer.Options{})
		for range 500 {
			r.send("high", job{Name: "high"})
			time.Sleep(ms)
		}
		if high, low := r.countStarts("high"), r.countStarts("low"); high < 480 || low < 3000 {
			r.Errorf("started %d of 500 urgent messages, and %d of a possible 5000 others", high, low)
		}
	})
}

func TestLimitedTransportIsNotStarvedByPrefetch(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{limited: "high", silent: true})
		r.fill("low", 1000, ms)
		r.start(consumer.Options{})
		time.Sleep(150 * ms)
		r.fill("high", 50, ms)
		time.Sleep(120 * ms)
		if got := r.countStarts("high"); got != 50 {
			r.Errorf("started %d of the 50 limited messages", got)
		}
	})
}

func TestLimitedTransportIsAskedAgainWhenARunnerFrees(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{limited: "high", silent: true})
		r.fill("high", 100, ms)
		r.drain(consumer.Options{Sleep: time.Hour}).between(100*ms, 100*ms)
	})
}

var threeToOne = []consumer.Transport{{Name: "high", Weight: 3}, {Name: "low", Weight: 1}}

func TestWeightsShareTheMessages(t *testing.T) {
	for _, c := range []struct {
		limit, concurrency int
		takes              time.Duration
	}{{100, 1, 0}, {100, 8, 0}, {2000, 1, 0}, {100, 1, time.Second}, {1000, 20, 5 * ms}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			onEitherLayout(t, func(r *rig) {
				r.fill("high", c.limit, c.takes)
				r.fill("low", c.limit, c.takes)
				r.start(consumer.Options{Transports: threeToOne, Limit: c.limit, Concurrency: c.concurrency}).wantStop(consumer.MessageLimit)
				if high, low := r.countStarts("high"), r.countStarts("low"); high+low != c.limit || low < c.limit*23/100 || low > c.limit*27/100 {
					r.Errorf("started %d high and %d low, want 3 to 1", high, low)
				}
			})
		})
	}
}

func TestWeightsLendAnIdleShare(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("low", 2000, ms)
		r.start(consumer.Options{Transports: threeToOne})
		time.Sleep(time.Second + ms/2)
		alone := r.countStarts("low")
		r.fill("high", 2000, ms)
		time.Sleep(400 * ms)
		synctest.Wait()
		if shared := r.countStarts("low") - alone; alone < 1000 || shared < 90 || shared > 115 {
			r.Errorf("low started %d of 1000 alone, then %d of 400 beside high", alone, shared)
		}
	})
}
