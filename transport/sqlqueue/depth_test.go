package sqlqueue_test

import (
	"testing"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestOnlyHeadsCountAsWaitingHoweverManyKeysThereAre(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const keys = 5100 // more than are found by hopping
		r.send(noteWithKey("first", "running", transport.Ordered), noteWithKey("blocked", "running", transport.Ordered), note("plain"))
		r.frozen().one("first")
		r.fill(2*keys, "queue_name, message_key", "'q', 'k' || (i % 5100)")
		r.fill(2, "queue_name, message_key, available_at", "'q', 'a later one', '2999-01-01 00:00:00'")

		depths, err := r.store.Depth(r.Context(), []string{"q"})
		r.must(err)
		if d := depths[0]; d.Due != keys+1 || d.Delayed != 1 || d.Running != 1 || d.Blocked != keys+2 {
			r.Errorf("the depth is %+v", d)
		}
		for state, want := range map[sqlqueue.State]int{sqlqueue.Waiting: keys + 1, sqlqueue.Delayed: 1, sqlqueue.Blocked: keys + 2} {
			page, err := r.store.List(r.Context(), sqlqueue.Listing{Queue: "q", State: state, Max: 3 * keys})
			if r.must(err); len(page) != want {
				r.Errorf("%d are listed as %s, want %d", len(page), state, want)
			}
		}
	})
}
