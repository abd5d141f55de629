package sqlqueue_test

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func version(body string) transport.Message { return noteWithKey(body, "k", transport.Latest) }

// Fault 20: each dispatch races the settle of the one before it, on one key and
// in several processes. None is left parked.
func TestDispatchRacingSettleParksNothingForGood(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const messages = 300
		var handled atomic.Int64
		r.send(noteWithKey("m", "k", transport.Ordered))
		var sending sync.WaitGroup
		defer sending.Wait()
		together(3, func(int) {
			r.elsewhere().live().work(1, func() bool { return handled.Load() == messages }, func(d *transport.Delivery) transport.Settlement {
				if handled.Add(1) < messages {
					sending.Go(func() {
						_, err := r.store.Send(r.Context(), []transport.Message{noteWithKey("m", "k", transport.Ordered)})
						r.ok(err)
					})
					time.Sleep(time.Duration(handled.Load()%8) * 400 * time.Microsecond)
				}
				return succeed(d)
			})
		})
		r.wantRows(0, "true")
	})
}

// Fault 21: v2 and v3 arrive while v1 runs, whether or not anyone looks at them meanwhile. v3 follows v1.
func TestOnlyTheLastVersionFollowsARun(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h, other := r.frozen(), r.frozen()
		for _, look := range []func(){func() {}, other.nothing} {
			r.send(version("v1"))
			v1 := h.one("v1")
			for _, body := range []string{"v2", "v3"} {
				r.send(version(body))
				look()
			}
			h.finish(v1)
			other.finish(other.one("v3"))
			r.wantRows(0, "true")
		}
	})
}

// Fault 22: two open transactions dispatch one latest key, and end in either
// order and either way. A run starts after each commit. SQLite has one at a time.
func TestRunStartsAfterEachCommit(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	h := r.frozen()
	for _, newerFirst := range []bool{false, true} {
		for _, meanwhile := range []string{"waiting", "running", "done", "rolled back"} {
			first, _ := r.sendLate(version("v"))
			second, _ := r.sendLate(version("v"))
			if newerFirst {
				first, second = second, first
			}
			var running []*transport.Delivery
			if meanwhile == "rolled back" {
				r.must(first.Rollback())
			} else {
				r.must(first.Commit())
			}
			switch meanwhile {
			case "running":
				running = h.take("v")
			case "done":
				h.finish(h.one("v"))
			}

			r.must(second.Commit())
			if running != nil {
				h.nothing()
				h.finish(running...)
			}
			h.finish(h.one("v"))
			r.wantRows(0, "true")
		}
	}
}

// Fault 23: v1 comes back, by any road, while v2 waits. It never runs again.
func TestOlderVersionThatComesBackNeverRuns(t *testing.T) {
	roads := map[string]func(h *holder, v1 *transport.Delivery){
		"retry":       func(h *holder, v1 *transport.Delivery) { h.settle(retryIn(0, v1)) },
		"postponing":  func(h *holder, v1 *transport.Delivery) { h.settle(retryIn(time.Hour, v1)) },
		"release":     func(h *holder, v1 *transport.Delivery) { h.settle(ending(transport.Release, v1)...) },
		"dead letter": func(h *holder, v1 *transport.Delivery) { h.settle(ending(transport.Dead, v1)...) },
		"crash":       func(h *holder, _ *transport.Delivery) { h.crash() },
		"shutdown":    func(h *holder, _ *transport.Delivery) { h.thaw().leave() },
	}
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		next := r.frozen()
		for road, comeBack := range roads {
			for _, look := range []func(){func() {}, next.nothing} {
				r.Log("by", road)
				r.send(version("v1"))
				h := r.frozen()
				v1 := h.one("v1")
				r.send(version("v2"))
				look()
				comeBack(h, v1)
				next.finish(next.one("v2"))
				r.wantRows(0, "true")
			}
		}
	})
}

// Fault 24: versions arrive faster than the handler runs. It keeps running, and ends on the last.
func TestFastStreamOfVersionsKeepsRunning(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const runs = 20
		var ran, last, final atomic.Int64
		final.Store(-1)
		together(3, func(i int) {
			if i > 0 {
				r.elsewhere().live().work(1, func() bool { return last.Load() == final.Load() }, func(d *transport.Delivery) transport.Settlement {
					v, _ := strconv.ParseInt(string(d.Body), 10, 64)
					if before := last.Swap(v); v <= before {
						r.Errorf("v%d ran after v%d", v, before)
					}
					ran.Add(1)
					time.Sleep(10 * time.Millisecond)
					return succeed(d)
				})
				return
			}
			var v int64
			for v = 1; ran.Load() < runs && !r.Failed(); v++ { // so the stream ends only if it does not starve the key
				_, err := r.store.Send(r.Context(), []transport.Message{version(fmt.Sprint(v))})
				r.ok(err)
				time.Sleep(time.Millisecond)
			}
			final.Store(v)
			_, err := r.store.Send(r.Context(), []transport.Message{version(fmt.Sprint(v))})
			r.ok(err)
		})
		r.wantRows(0, "true")
	})
}

// Fault 49: one message goes to two transports, in each key mode. Both copies
// run at once, in one worker, and neither waits for or replaces the other.
func TestCopiesInTwoQueuesBothRun(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.frozen("q", "copy")
		for _, mode := range []transport.KeyMode{transport.Ordered, transport.Latest, transport.Unique} {
			original, duplicate := noteWithKey("original", "k", mode), noteWithKey("copy", "k", mode)
			duplicate.Queue = "copy"
			r.send(duplicate, original)
			h.finish(h.take("original", "copy")...)
		}
		r.wantRows(0, "true")
	})
}

// Fault 50: ten delayed versions, also while an older one waits an hour to
// retry. Only the last runs, and not before its delay has passed.
func TestDelayedVersionsDebounce(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const delay = 300 * time.Millisecond
		h := r.frozen()
		for _, retrying := range []bool{false, true} {
			if retrying {
				r.send(version("old"))
				h.settle(retryIn(time.Hour, h.one("old")))
			}
			var sent time.Time
			for i := range 10 {
				time.Sleep(delay / 20)
				m := version(fmt.Sprint("v", i))
				m.Delay, sent = delay, time.Now()
				r.send(m)
			}
			h.finish(h.one("v9"))
			if waited := time.Since(sent); waited < delay {
				r.Errorf("it ran after %s", waited)
			}
			r.wantRows(0, "true")
		}
	})
}

func TestOutdatedHeadDoesNotStartInPlaceOfAnotherType(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		other := version("other")
		other.Type = "another"
		r.send(version("v1"), other, version("v2"))
		r.exec(`UPDATE messenger_messages SET available_at = '2020-01-01 00:00:00' WHERE body = 'other'`) // so it is claimed first
		h := r.frozen()
		h.finish(h.one("other"))
		h.one("v2")
	})
}

func TestLateCommitDoesNotOverlapALaterMessage(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	tx, _ := r.sendLate(noteWithKey("early", "k", transport.Ordered))
	r.send(noteWithKey("2", "k", transport.Ordered), noteWithKey("3", "k", transport.Ordered))
	h := r.frozen()
	running := h.one("2")
	r.must(tx.Commit())
	testenv.Eventually(t, "the late row to be parked", func() bool {
		h.nothing()
		return r.rows("parked") == 2
	})
	h.finish(running)
	h.finish(h.one("early"))
	h.one("3")
}

// Fault 26: a backlog of one key is parked in bulk, with a rate limit or without,
// also when plain SQL has written it with times in whole seconds.
func TestBlockedBacklogIsParkedInBulk(t *testing.T) {
	for name, rate := range map[string]sqlqueue.Rate{"free": {}, "limited": {Limit: 1, Interval: time.Hour, Burst: 2}} {
		t.Run(name, func(t *testing.T) {
			eachRig(t, withRules(sqlqueue.Rules{Rate: rate}), func(r *rig) {
				r.fill(5000, "queue_name, message_key, available_at", "'q', 'busy', '2020-01-01 00:00:00'")
				r.send(note("other"))
				h := r.frozen()
				h.one("filler")
				for range 10 {
					if got := h.claim(1); len(got) > 0 {
						r.wantRows(4999, "parked")
						return
					}
				}
				r.Errorf("ten claims parked %d rows, and did not reach the other message", r.rows("parked"))
			})
		})
	}
}

func TestACancelLeavesOutdatedMessagesForAWorkerToReport(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(version("v1"), version("v2"), version("v3"))
		last, err := r.store.Find(r.Context(), []int64{3})
		r.must(err)
		_, _, err = r.store.Cancel(r.Context(), last)
		r.must(err)

		h := r.frozen()
		claimed, err := h.Claim(r.Context(), h.upTo(10))
		r.must(err)
		if got := bodiesOf(claimed.Deliveries); len(got) != 1 || got[0] != "v2" || len(claimed.Superseded) != 1 || claimed.Superseded[0].ID != "1" {
			r.Errorf("claimed %q and superseded %v; want v2, and message 1", got, claimed.Superseded)
		}
	})
}

func TestVersionThatExpiresWhileItIsAdmittedIsDelivered(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	r.send(version("v1"))
	h := r.frozen()
	h.settle(ending(transport.Release, h.one("v1"))...) // it keeps the turn

	keysLocked, err := r.db.Begin()
	r.must(err)
	_, err = keysLocked.Exec(`SELECT pg_advisory_xact_lock(hashtext('messenger keys'), i) FROM generate_series(0, 255) AS i`)
	r.must(err)
	together(2, func(i int) {
		if i == 0 {
			claimed, err := h.Claim(r.Context(), h.upTo(1))
			if r.ok(err) && len(claimed.Deliveries) != 1 {
				r.Errorf("%d rows are held, and none was delivered", r.rows("token IS NOT NULL"))
			}
			return
		}
		testenv.Eventually(r, "the claim", func() bool { return r.rows("token IS NOT NULL") == 1 })
		r.exec(`UPDATE messenger_messages SET expires_at = ` + longPast)
		r.ok(keysLocked.Commit())
	})
}
