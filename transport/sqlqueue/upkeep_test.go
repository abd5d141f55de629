package sqlqueue_test

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const longPast = `'2001-01-01 00:00:00'`

func (r *rig) wantExpired(want sqlqueue.Expired) {
	r.Helper()
	got, err := r.store.Expire(r.Context())
	if r.must(err); got != want {
		r.Fatalf("expired %+v, want %+v", got, want)
	}
}

// cancelByID cancels one message, and reports whether that removed it at once.
func (r *rig) cancelByID(text string) bool {
	r.Helper()
	id, err := strconv.ParseInt(text, 10, 64)
	r.must(err)
	found, err := r.store.Find(r.Context(), []int64{id})
	r.must(err)
	removed, interrupted, err := r.store.Cancel(r.Context(), found)
	if r.must(err); len(removed)+len(interrupted) != 1 {
		r.Fatalf("removed %v and interrupted %v, want %d in one", removed, interrupted, id)
	}
	return len(removed) == 1
}

// Fault 19: a key's head is cancelled while it waits, and the next while it runs.
func TestKeyGoesOnAfterACancel(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{KeepHandled: time.Hour}), func(r *rig) {
		h := r.live()
		sent := r.send(inTurn("v1"), inTurn("v2"), inTurn("v3"))
		h.settle(retryIn(time.Hour, h.one("v1")))
		h.nothing()
		if !r.cancelByID(sent[0].ID) {
			r.Fatal("a delayed message was not removed at once")
		}

		h.one("v2")
		if r.cancelByID(sent[1].ID) {
			r.Fatal("a running message was removed under its worker")
		}
		for _, want := range []int{0, 1, 0} {
			removed, err := r.store.FinishCancels(r.Context())
			if r.must(err); removed != want {
				r.Fatalf("finished %d cancels, want %d", removed, want)
			}
			h.crash()
		}
		r.live().one("v3")
		if n := r.number(`SELECT count(*) FROM messenger_cancels`); n != 0 {
			r.Errorf("%d cancels are left", n)
		}
		if got := r.texts(`SELECT outcome FROM messenger_handled`); !slices.Equal(got, []string{"cancelled", "cancelled"}) {
			r.Errorf("kept %q", got)
		}
	})
}

// Fault 19: a key's head expires between attempts, and so does one parked behind it.
func TestKeyGoesOnAfterAnExpiry(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.live()
		r.send(inTurn("v1"), inTurn("v2"), inTurn("v3"))
		v1 := h.one("v1")
		h.nothing()
		r.exec(`UPDATE messenger_messages SET ttl = 60, expires_at = ` + longPast + ` WHERE body <> 'v3'`)
		r.wantExpired(sqlqueue.Expired{Dead: 1}) // not the one that is running
		h.settle(retryIn(time.Hour, v1))
		r.wantExpired(sqlqueue.Expired{Dead: 1})
		r.wantExpired(sqlqueue.Expired{})
		r.wantRows(2, `queue_name = 'failed' AND origin = 'q' AND last_error = 'expired' AND history LIKE '%expired%'`)

		h.settle(ending(transport.Release, h.one("v3"))...)
		r.wantRetry(sqlqueue.Retry{}, sqlqueue.Retried, sqlqueue.Retried)
		r.wantExpired(sqlqueue.Expired{})
		h.one("v1")
	})
}

func TestExpiredMessagesMoveToOnExpire(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{TTL: time.Hour, OnExpire: "late", Failure: "lost"}), func(r *rig) {
		taken := noteWithKey("there", "u", transport.Unique)
		taken.Queue = "late"
		r.send(taken, note("fresh"), note("old"), noteWithKey("conflict", "u", transport.Unique), inTurn("head"), inTurn("parked"))
		r.exec(`UPDATE messenger_messages SET failures = 2, parked = (body = 'parked'), available_at = ` + longPast + `
			WHERE body IN ('old', 'conflict', 'parked')`)
		r.wantExpired(sqlqueue.Expired{Moved: 2, Dead: 1})
		r.wantRows(1, `body = 'conflict' AND queue_name = 'lost' AND origin = 'q'`)
		r.wantRows(3, `queue_name = 'late' AND failures = 0 AND origin IS NULL`)
		r.live("late").take("there", "old", "parked")
		r.live().take("fresh", "head")
	})
}

func TestManyProcessesExpireEachMessageOnce(t *testing.T) {
	options := withRules(sqlqueue.Rules{TTL: time.Hour})
	options.Failure = "lost"
	eachRig(t, options, func(r *rig) {
		const n = 2500 // more than a batch, and than a window of parked rows
		r.send(inTurn("head"))
		r.fill(n, "queue_name, message_key, parked, available_at", `'q', 'k', true, `+longPast)
		r.fill(n, "queue_name, expires_at", `'unruled', `+longPast)
		var dead atomic.Int64
		processes := []*rig{r, r.elsewhere(), r.elsewhere()}
		together(len(processes), func(i int) {
			for range 10 {
				expired, err := processes[i].store.Expire(r.Context())
				r.ok(err)
				dead.Add(expired.Dead)
			}
		})
		if r.wantRows(2*n, `queue_name = 'lost' AND origin <> 'lost'`); dead.Load() != 2*n {
			r.Errorf("they report %d, want %d", dead.Load(), 2*n)
		}
	})
}

func TestPruneHandledKeepsOnlyWhatIsRecentAndWanted(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{KeepHandled: time.Hour}), func(r *rig) {
		h := r.live()
		r.send(note("recent"), note("old"), note("unwanted"))
		h.finish(h.take("recent", "old", "unwanted")...)
		r.exec(`UPDATE messenger_handled SET finished_at = ` + longPast + ` WHERE body = 'old'`)
		r.exec(`UPDATE messenger_handled SET queue_name = 'keeps none' WHERE body = 'unwanted'`)
		pruned, err := r.store.PruneHandled(r.Context())
		r.must(err)
		if left := r.texts(`SELECT body FROM messenger_handled`); pruned != 2 || !slices.Equal(left, []string{"recent"}) {
			r.Errorf("pruned %d and left %q", pruned, left)
		}
	})
}

func TestRepairKeysResumesUntilItFindsAParkedHead(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.live()
		r.fill(1200, "queue_name, message_key", `'before q', 'k' || (i % 600)`)
		r.send(inTurn("v1"), inTurn("v2"), inTurn("v3"))
		h.one("v1")
		h.nothing()
		r.exec(`DELETE FROM messenger_messages WHERE body = 'v1'`)
		h.nothing()
		for _, want := range []int{0, 1, 0, 0} {
			repaired, err := r.store.RepairKeys(r.Context())
			if r.must(err); repaired != want {
				r.Fatalf("repaired %d keys, want %d", repaired, want)
			}
		}
		h.one("v2")
		h.nothing()
	})
}

func TestUpkeepWithNothingToDoNeedsNoWriteLock(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{TTL: time.Hour, KeepHandled: time.Hour}), func(r *rig) {
		h := r.live()
		r.send(note("kept"), inTurn("v1"), inTurn("v2"))
		h.finish(h.take("kept", "v1")[0])
		tx, _ := r.sendLate(note("holds SQLite's write lock"))
		defer func() { r.ok(tx.Rollback()) }()

		r.wantExpired(sqlqueue.Expired{})
		_, err := r.store.FinishCancels(r.Context())
		r.must(err)
		_, err = r.store.PruneHandled(r.Context())
		r.must(err)
		_, err = r.store.RepairKeys(r.Context())
		r.must(err)
	})
}
