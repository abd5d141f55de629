package sqlqueue

import (
	"context"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// spareCandidates allows for those that turn out to be running or blocked.
const spareCandidates = 1000

// planFreely undoes our pinned plans until the transaction ends. No index covers
// type, and for a rare one it is three times as quick to read the table as to walk
// the queue. What follows must be so plain that stale statistics cost one scan at worst.
var planFreely = &statement{Postgres: `
	SELECT set_config('enable_seqscan', 'on', true), set_config('enable_sort', 'on', true),
	       set_config('plan_cache_mode', 'force_custom_plan', true)`}

const selectOfType = `SELECT id FROM messenger_messages WHERE type = @type::text AND `

var (
	candidatesOfType = map[State]*statement{
		Waiting: {SQL: selectOfType + inWaitingRows + ` ORDER BY available_at, id LIMIT @candidates`},
		Delayed: {SQL: selectOfType + inDelayedRows + ` ORDER BY available_at, id LIMIT @candidates`},
	}

	listCandidates = &statement{SQL: selectSummary + ` WHERE id = ANY(@ids) AND ` + inState + ` ORDER BY available_at, id LIMIT @max`}
)

// searchByType is a short cut to a page of one type. It reports whether it got there.
func (s *Store) searchByType(ctx context.Context, l Listing, a args) (page []Summary, found bool, err error) {
	candidates := candidatesOfType[l.State]
	if l.Type == "" || l.Key != "" || candidates == nil {
		return nil, false, nil
	}
	var ids []int64
	most := l.Max + spareCandidates
	a["candidates"] = most
	if err := s.read(ctx, planFreely.With(nil), candidates.With(a).Each(sqldb.Collect(&ids))); err != nil || len(ids) == 0 {
		return nil, true, err
	}
	a["ids"] = ids
	err = s.read(ctx, listCandidates.With(a).Each(collectSummaries(&page)))
	return page, len(page) == l.Max || len(ids) < most, err
}
