package sqlqueue_test

import (
	"slices"
	"testing"

	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestASearchByTypeFindsAllThatAWholeListingHas(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.fill(40, "queue_name", "'q'")
		r.fill(2500, "queue_name, message_key", "'q', 'k'") // more blocked ones than a search allows for
		r.fill(40, "queue_name", "'q'")
		r.fill(40, "queue_name, available_at", "'q', '2999-01-01 00:00:00'")
		r.fill(10, "queue_name", "'other'")
		r.exec(`UPDATE messenger_messages SET type = 'rare' WHERE id % 7 = 0`)

		for _, state := range []sqlqueue.State{sqlqueue.Waiting, sqlqueue.Delayed} {
			all := r.listAll(sqlqueue.Listing{Queue: "q", State: state, Max: 1000})
			for _, kind := range []string{"t", "rare", "absent"} {
				want := slices.DeleteFunc(slices.Clone(all), func(m sqlqueue.Summary) bool { return m.Type != kind })
				got := r.listAll(sqlqueue.Listing{Queue: "q", State: state, Filter: sqlqueue.Filter{Type: kind}, Max: 4})
				if !slices.Equal(got, want) || (len(got) == 0) != (kind == "absent") {
					r.Errorf("%d %s of type %s are found, want %d in the same order", len(got), state, kind, len(want))
				}
			}
		}
	})
}

func (r *rig) listAll(l sqlqueue.Listing) (all []sqlqueue.Summary) {
	for {
		page, err := r.store.List(r.Context(), l)
		r.must(err)
		if all = append(all, page...); len(page) < l.Max {
			return all
		}
		l.After = page[len(page)-1].Position
	}
}
