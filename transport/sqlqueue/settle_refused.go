package sqlqueue

import (
	"context"
	"slices"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// findDead knows a settlement's dead letter by its history, which times each attempt.
var findDead = &statement{SQL: `
	SELECT id FROM unnest(@ids::bigint[], @histories::text[]) AS s(message, attempts) CROSS JOIN messenger_messages
	WHERE id = ANY(ARRAY[s.message]) AND origin IS NOT NULL AND history = s.attempts`}

// refused returns the deliveries whose settlements were not applied. It leaves
// out the dead letters of an earlier try whose reply was lost, so that the
// worker still reports them.
func (l *lease) refused(ctx context.Context, settlements []transport.Settlement, applied []int64) []*transport.Delivery {
	type settlement = transport.Settlement
	settlements = without(settlements, applied)
	dying := slices.DeleteFunc(slices.Clone(settlements), func(s settlement) bool { return s.Action != transport.Dead })
	var dead []int64
	if len(dying) > 0 {
		_ = l.db.Read(ctx, findDead.With(args{ // the settle stands, whatever comes of this
			"ids":       column(dying, func(s *settlement) int64 { return idOf(s.Delivery) }),
			"histories": column(dying, func(s *settlement) string { return encodeHistory(s.Record.History) }),
		}).Each(sqldb.Collect(&dead)))
	}
	return column(without(settlements, dead), func(s *settlement) *transport.Delivery { return s.Delivery })
}

// without sorts ids, and returns the settlements of other messages.
func without(settlements []transport.Settlement, ids []int64) []transport.Settlement {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Clone(settlements), func(s transport.Settlement) bool {
		_, found := slices.BinarySearch(ids, idOf(s.Delivery))
		return found
	})
}
