package sqlqueue_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Fault 25: eight processes, each replaced after three messages, share a rate
// limit. The bound holds in every window.
func TestRateHoldsAcrossWorkersThatRecycle(t *testing.T) {
	const messages, gap, burst = 30, 40 * time.Millisecond, 2
	eachRig(t, withRules(sqlqueue.Rules{Rate: sqlqueue.Rate{Limit: 1, Interval: gap, Burst: burst}}), func(r *rig) {
		r.fill(messages, "queue_name", "'q'")
		type start struct{ after, before time.Time }
		var (
			mu     sync.Mutex
			starts []start
			count  atomic.Int64
		)
		together(8, func(int) {
			process := r.elsewhere()
			for count.Load() < messages && !r.Failed() {
				h, handled, asked := process.live(), 0, time.Now()
				finished := func() bool {
					asked = time.Now()
					return handled >= 3 || count.Load() == messages
				}
				h.work(3, finished, func(d *transport.Delivery) transport.Settlement {
					mu.Lock()
					defer mu.Unlock()
					starts, handled = append(starts, start{asked, time.Now()}), handled+1
					count.Add(1)
					return succeed(d)
				})
				h.leave()
			}
		})
		for _, from := range starts {
			for _, to := range starts {
				within := slices.DeleteFunc(slices.Clone(starts), func(s start) bool { return s.after.Before(from.after) || s.before.After(to.before) })
				window := to.before.Sub(from.after) + 2*time.Millisecond // SQLite's clock is that coarse
				if len(within) > 0 && len(within) > burst+int(window/gap) {
					r.Fatalf("%d messages started within %s", len(within), window)
				}
			}
		}
	})
}

// Fault 25: a transport that waits for its limit does not hold up the others.
func TestLimitedQueueLetsOthersMove(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{Rate: sqlqueue.Rate{Limit: 1, Interval: time.Hour}}), func(r *rig) {
		r.send(note("1"), note("2"), noteTo("high", "h"), noteTo("low", "l1"), noteTo("low", "l2"))
		h := r.frozen("high", "q", "low")
		h.take("h", "1", "l1", "l2")
		claimed, err := h.Claim(r.Context(), h.upTo(5))
		if err != nil || len(claimed.Deliveries) > 0 || claimed.Again > time.Hour || claimed.Again <= 0 {
			r.Errorf("got %+v, %v, want nothing, and when to ask again", claimed, err)
		}
	})
}

func TestLimitedQueueGivesNoMoreThanCanStart(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{MaxConcurrency: 5}), func(r *rig) {
		r.fill(10, "queue_name", "'q'")
		h := r.frozen()
		for ready := range 3 {
			claim := h.upTo(10)
			claim.Ready = ready
			if claimed, err := h.Claim(r.Context(), claim); err != nil || len(claimed.Deliveries) != ready {
				r.Errorf("a worker ready for %d got %d, %v", ready, len(claimed.Deliveries), err)
			}
		}
	})
}

func TestMaxConcurrencyHoldsAcrossWorkers(t *testing.T) {
	const limit = 3
	eachRig(t, withRules(sqlqueue.Rules{MaxConcurrency: limit}), func(r *rig) {
		r.fill(120, "queue_name, message_key, key_mode", "'q', CASE WHEN i % 2 = 0 THEN 'k' || i % 30 END, CASE WHEN i % 4 = 0 THEN 'latest' END")
		var running atomic.Int64
		together(6, func(int) {
			r.elsewhere().live().work(1, func() bool { return r.rows("true") == 0 }, func(d *transport.Delivery) transport.Settlement {
				defer running.Add(-1)
				if n := running.Add(1); n > limit || d.Tenure == nil {
					r.Errorf("%d run at once, with the tenure %v", n, d.Tenure)
				}
				time.Sleep(10 * time.Millisecond)
				return succeed(d)
			})
		})
	})
}

func TestSlotIsFreedHoweverItsClaimEnds(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{MaxConcurrency: 1}), func(r *rig) {
		r.fill(10, "queue_name", "'q'")
		other := r.frozen()
		for _, action := range []transport.Action{transport.Done, transport.Release, transport.Retry, transport.Dead, transport.Cancel} {
			d := other.one("filler")
			other.nothing()
			other.settle(ending(action, d)...)
		}
		doomed := r.frozen()
		doomed.one("filler")
		other.nothing()
		doomed.crash()
		other.one("filler")
	})
}

func TestHoldStopsEveryWorkerAndIsNeverShortened(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const hold = 400 * time.Millisecond
		r.send(note("1"), note("2"), note("3"))
		h, other := r.frozen(), r.elsewhere().frozen()
		settlements, began := ending(transport.Done, h.take("1", "2")...), time.Now()
		settlements[0].Hold, settlements[1].Hold = hold, time.Millisecond
		h.settle(settlements[0])
		h.settle(settlements[1])

		other.one("3")
		if waited := time.Since(began); waited < hold {
			r.Errorf("claimed after %s of a hold of %s", waited, hold)
		}
	})
}
