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

// deadLetters returns those in the queue "failed", by id.
func (r *rig) deadLetters() []sqlqueue.Summary {
	r.Helper()
	walk, err := r.store.WalkDead(r.Context(), []string{"failed"}, sqlqueue.Filter{})
	r.must(err)
	letters, err := walk.Next(r.Context(), sqlqueue.BatchSize)
	r.must(err)
	return letters
}

// wantRetry retries all dead letters to "q", and checks their verdicts in the order of their ids.
func (r *rig) wantRetry(retry sqlqueue.Retry, want ...sqlqueue.Verdict) {
	r.Helper()
	letters := r.deadLetters()
	retry.Queue = "q"
	verdicts, err := r.store.Retry(r.Context(), letters, retry)
	r.must(err)
	var got []sqlqueue.Verdict
	for _, m := range letters {
		got = append(got, verdicts[m.ID])
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the verdicts are %q, want %q", got, want)
	}
}

// sendToDie makes a dead letter of each message in turn.
func (h *holder) sendToDie(messages ...transport.Message) {
	h.Helper()
	for _, m := range messages {
		h.send(m)
		h.settle(ending(transport.Dead, h.one(string(m.Body)))...)
	}
}

func inTurn(body string) transport.Message { return noteWithKey(body, "k", transport.Ordered) }

// Fault 15: a letter that always fails is retried ten times.
func TestRetryKeepsOneRowWithItsIDAndHistory(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.live()
		m := note("poison")
		m.TTL = time.Hour
		id := r.send(m)[0].ID
		for i := range 10 {
			d := h.one("poison")
			if d.ID != id || len(d.History) != i || d.Failures != 0 || d.Crashes != 0 || d.Origin != "" || len(d.Handled) != min(i, 1) {
				r.Fatalf("after %d retries the delivery is %+v", i, d)
			}
			dead := ending(transport.Dead, d)[0]
			dead.Record.Handled = []string{"first"}
			h.settle(dead)
			r.exec(`UPDATE messenger_messages SET crashes = 3, lone_crashes = 3`)
			r.wantRetry(sqlqueue.Retry{}, sqlqueue.Retried)
			r.wantRows(1, "lone_crashes = 0 AND expires_at > available_at")
		}
		r.wantRows(1, "true")
	})
}

// Fault 51: v1 of an ordered key dies, and v2 succeeds.
func TestOvertakenLetterIsSkippedUnlessOutOfOrder(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.live()
		h.sendToDie(inTurn("v1"), note("other"))
		r.send(inTurn("v2"))
		v2 := h.one("v2")
		r.wantRetry(sqlqueue.Retry{DryRun: true}, sqlqueue.BeingOvertaken, sqlqueue.Retried)
		r.wantRetry(sqlqueue.Retry{}, sqlqueue.BeingOvertaken, sqlqueue.Retried)
		h.finish(v2, h.one("other"))
		r.wantRetry(sqlqueue.Retry{}, sqlqueue.Overtaken)
		h.nothing()

		r.send(inTurn("v3"))
		v3 := h.one("v3")
		r.wantRetry(sqlqueue.Retry{OutOfOrder: true}, sqlqueue.Retried)
		h.nothing() // out of order, but never at once
		h.finish(v3)
		h.one("v1")
	})
}

func TestRetriedLetterGoesBeforeALaterOneThatHasNotStarted(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.live()
		h.sendToDie(inTurn("v1"), inTurn("v2"))
		r.send(inTurn("v3"))
		h.settle(ending(transport.Release, h.one("v3"))...) // it keeps the turn
		r.wantRetry(sqlqueue.Retry{}, sqlqueue.Retried, sqlqueue.Retried)
		for _, body := range []string{"v1", "v2", "v3"} {
			d := h.one(body)
			h.nothing()
			h.finish(d)
		}
	})
}

// Fault 52: letters whose unique key is taken are retried among others.
func TestLetterWhoseUniqueKeyIsTakenIsSkipped(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.live()
		h.sendToDie(noteWithKey("a1", "a", transport.Unique), noteWithKey("b1", "b", transport.Unique),
			noteWithKey("b2", "b", transport.Unique), note("plain"))
		r.send(noteWithKey("a2", "a", transport.Unique))
		r.wantRetry(sqlqueue.Retry{OutOfOrder: true}, sqlqueue.KeyTaken, sqlqueue.Retried, sqlqueue.KeyTaken, sqlqueue.Retried)
		r.wantRows(3, "origin IS NULL")
		r.wantRows(3, "origin IS NULL AND body IN ('a2', 'b1', 'plain')")
	})
}

func TestRetryGivesWayToAProducerThatTakesTheUniqueKeyMeanwhile(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	r.live().sendToDie(noteWithKey("old", "k", transport.Unique), note("plain"))
	tx, _ := r.sendLate(noteWithKey("new", "k", transport.Unique))
	together(2, func(i int) {
		if i == 0 {
			r.wantRetry(sqlqueue.Retry{}, sqlqueue.KeyTaken, sqlqueue.Retried)
			return
		}
		r.awaitLockWaiters(1)
		r.ok(tx.Commit())
	})
}

// Fault 23: v1 of a latest key is retried while v2 waits.
func TestOutdatedLetterIsSupersededByItsRetry(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.live()
		h.sendToDie(noteWithKey("v1", "k", transport.Latest))
		r.send(noteWithKey("v2", "k", transport.Latest))
		r.wantRetry(sqlqueue.Retry{OutOfOrder: true}, sqlqueue.Outdated)
		h.finish(h.one("v2"))
		r.wantRows(0, "true")
	})
}

// Fault 15: two operators retry the same letters at once.
func TestTwoOperatorsMoveEachLetterOnce(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const n = 2500
		r.fill(n, "queue_name, origin, message_key", `'failed', 'q', CASE WHEN i % 2 = 0 THEN 'k' || (i % 100) END`)
		var moved atomic.Int64
		operators := []*rig{r, r.elsewhere()}
		together(2, func(i int) {
			store := operators[i].store
			walk, err := store.WalkDead(r.Context(), []string{"failed"}, sqlqueue.Filter{})
			for r.ok(err) {
				var (
					letters  []sqlqueue.Summary
					verdicts map[int64]sqlqueue.Verdict
				)
				if letters, err = walk.Next(r.Context(), 300+i); !r.ok(err) || len(letters) == 0 {
					return
				}
				verdicts, err = store.Retry(r.Context(), letters, sqlqueue.Retry{Queue: "q"})
				for _, verdict := range verdicts {
					if verdict == sqlqueue.Retried {
						moved.Add(1)
					}
				}
			}
		})
		if r.wantRows(n, "queue_name = 'q' AND origin IS NULL"); moved.Load() != n {
			r.Errorf("they report %d moves, want %d", moved.Load(), n)
		}
	})
}

func TestLetterOnItsWayToAnotherStoreIsLeftAloneByOthers(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.live().sendToDie(note("taken"), note("refused"))
		r.must(r.store.Export(r.Context(), r.deadLetters(), func(letters []*transport.Delivery) ([]int64, error) {
			r.wantRetry(sqlqueue.Retry{}, sqlqueue.Unavailable, sqlqueue.Unavailable)
			id, err := strconv.ParseInt(letters[0].ID, 10, 64)
			return []int64{id}, err
		}))
		r.wantRetry(sqlqueue.Retry{}, sqlqueue.Retried)
		r.wantRows(1, "body = 'refused'")
	})
}
