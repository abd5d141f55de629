package sqlqueue_test

import (
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func lingering(d *transport.Delivery) transport.Settlement {
	s := retryIn(time.Hour, d)
	s.Lingers = time.Hour
	return s
}

// Fault 8: a stuck handler's message is settled just before its process exits.
// Neither a newer version nor an operator frees its key until the process has had time to go.
func TestALingeringHandlerKeepsItsKey(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(version("v1"))
		h := r.frozen()
		v1 := h.one("v1")
		r.send(version("v2"))
		h.settle(lingering(v1))
		h.nothing()

		first, err := r.store.Find(r.Context(), []int64{1})
		r.must(err)
		if removed, err := r.store.Remove(r.Context(), first); len(first) != 1 || len(removed) > 0 || err != nil {
			r.Fatalf("of %+v, removed %v: %v", first, removed, err)
		}

		r.exec(`UPDATE messenger_messages SET available_at = created_at, delivered_at = created_at WHERE id = 1`)
		h.finish(h.one("v2"))
		r.wantRows(0, "true")
	})
}

func TestALingeringHandlerKeepsItsPlaceUnderMaxConcurrency(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{MaxConcurrency: 1}), func(r *rig) {
		r.send(note("stuck"), note("next"))
		h := r.frozen()
		h.settle(lingering(h.one("stuck")))
		h.nothing()
		r.exec(`UPDATE messenger_messages SET delivered_at = created_at WHERE id = 1`)
		h.one("next")
	})
}

func TestARetriedLetterWaitsForALingeringHandler(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(noteWithKey("dies", "k", transport.Ordered), noteWithKey("stuck", "k", transport.Ordered))
		h := r.frozen()
		h.settle(ending(transport.Dead, h.one("dies"))...)
		h.settle(lingering(h.one("stuck")))

		letter, err := r.store.Find(r.Context(), []int64{1})
		r.must(err)
		for _, dryRun := range []bool{true, false} {
			verdicts, err := r.store.Retry(r.Context(), letter, sqlqueue.Retry{Queue: "q", DryRun: dryRun})
			if r.must(err); verdicts[1] != sqlqueue.BeingOvertaken {
				r.Errorf("with DryRun %v, the letter was %s", dryRun, verdicts[1])
			}
		}
		h.nothing()
	})
}
