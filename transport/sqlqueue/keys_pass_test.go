package sqlqueue_test

import (
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// behindLateRows returns a worker, and its delivery "2", which got the turn from
// "1" before the rows "early" and "early too" were committed with lower ids.
func behindLateRows(r *rig) (h *holder, first, second *transport.Delivery) {
	tx, _ := r.sendLate(inTurn("early"), inTurn("early too"))
	r.send(inTurn("1"), inTurn("2"), inTurn("3"))
	h = r.frozen()
	first = h.one("1")
	h.finish(first)
	second = h.one("2")
	r.must(tx.Commit())
	testenv.Eventually(r, "the late rows to be parked", func() bool {
		h.nothing()
		return r.rows("parked") == 3
	})
	return h, first, second
}

func TestLateRowsWaitForATurnThatWasPassedOn(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	h, _, second := behindLateRows(r)
	h.settle(ending(transport.Release, second)...)

	depths, err := r.store.Depth(r.Context(), []string{"q"})
	if r.must(err); depths[0].Due != 1 || depths[0].Blocked != 3 {
		r.Errorf("the depth is %+v, want 1 due and 3 blocked", depths[0])
	}
	waiting, err := r.store.List(r.Context(), sqlqueue.Listing{Queue: "q", State: sqlqueue.Waiting, Max: 9})
	if r.must(err); len(waiting) != 1 || waiting[0].ID != 4 {
		r.Errorf("%+v are waiting, want message 4", waiting)
	}
	blocked, err := r.store.Find(r.Context(), []int64{1, 2})
	if r.must(err); blocked[0].WaitsFor != 4 || blocked[1].WaitsFor != 1 {
		r.Errorf("the late rows are %+v, want them to wait for messages 4 and 1", blocked)
	}
	if repaired, err := r.store.RepairKeys(r.Context()); err != nil || repaired != 0 {
		r.Errorf("repaired %d keys, %v", repaired, err)
	}
	for _, body := range []string{"2", "early", "early too", "3"} {
		h.finish(h.one(body))
	}
}

func TestRepeatedSettlePassesNoSecondTurn(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	h, first, _ := behindLateRows(r)
	settled, err := h.Settle(r.Context(), ending(transport.Done, first))
	if r.must(err); len(settled.Refused) != 1 {
		r.Errorf("%d settlements were refused, want 1", len(settled.Refused))
	}
	h.nothing()
	r.checkKeys()
}

func TestCancellingALateRowStartsNoOther(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	h, _, second := behindLateRows(r)
	early, err := r.store.Find(r.Context(), []int64{1})
	r.must(err)
	_, _, err = r.store.Cancel(r.Context(), early)
	r.must(err)
	h.nothing()
	h.finish(second)
	h.one("early too")
}

// A row that is not due gets no turn yet, and no search for the one that has it may read those behind it.
func TestDelayedBacklogOfAKeyIsReadOnce(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t, testenv.PostgresOptions{Settings: []string{"shared_preload_libraries=pg_stat_statements"}})
	r := newRig(t, server.DSN(), sqlqueue.Options{})
	r.exec(`CREATE EXTENSION pg_stat_statements`)
	r.fill(15_000, "queue_name, message_key, available_at", "'q', 'k', '2999-01-01'")
	h := r.frozen()
	handleNext := func() {
		r.exec(`UPDATE messenger_messages SET available_at = now() WHERE id = (SELECT min(id) FROM messenger_messages)`)
		h.finish(h.one("filler"))
	}
	handleNext()
	r.wantFewPages("after the first", 5, handleNext)
}

func TestTurnPassesBetweenTheFarthestIDs(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(inTurn("first"))
		r.fill(2, "id, queue_name, message_key", "9223372036854775000 + i, 'q', 'k'")
		h := r.frozen()
		for _, body := range []string{"first", "filler", "filler"} {
			h.finish(h.one(body))
		}
	})
}

func TestSettleLeavesTheRestOfAClaim(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.fill(7, "queue_name", "'q'")
		h := r.frozen()
		held := h.claim(7)
		h.finish(held[5], held[0], held[1], held[3], held[6])
		r.wantRows(2, "true")
		r.wantRows(2, "id IN (3, 5) AND token IS NOT NULL")
	})
}
