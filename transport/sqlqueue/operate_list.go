package sqlqueue

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// A Filter narrows a listing. Its zero fields match every message.
type Filter struct {
	Type, Key string
	// Error is a part of a dead letter's latest error, taken literally.
	Error string
	// Exact asks for one [DeadGroup]: Type and Error are whole, even if empty.
	Exact bool
	// Since leaves out the dead letters that died longer ago.
	Since time.Duration
}

func (f Filter) addArgs(a args) args {
	a["type"], a["key"], a["error"], a["exact"], a["since"] = f.Type, f.Key, f.Error, f.Exact, f.Since
	return a
}

// A Listing asks for some of one queue's messages in one state. Each state is
// listed in the order of an index, so that a page costs the same however many follow.
type Listing struct {
	Queue string
	// State may be [Finished]. [Dead] takes the queue to be a failure
	// transport's, and lists all that is in it.
	State State
	Filter
	After Position
	Max   int
}

const (
	ofType  = `@type::text IN ('', type)`
	inState = stateOfRow + ` = @state AND ` + ofType

	// headInState spares most blocked rows that are not yet parked a search for their head.
	headInState = ofType + ` AND CASE WHEN message_key IS NULL OR turn = ` + hasTurn + ` OR id IN (SELECT head FROM hop) OR ` + pastFirstHeads + `
		THEN ` + stateOfRow + ` = @state END`

	afterTime = `@after_at::text::timestamptz`
	inDueRows = `queue_name = @queue AND NOT parked`
	inKeyRows = `queue_name = @queue AND message_key IS NOT NULL AND origin IS NULL`

	inWaitingRows = inDueRows + ` AND (available_at, id) > (` + afterTime + `, @after_id) AND available_at <= now()`
	inDelayedRows = inDueRows + ` AND (available_at, id) > (greatest(` + afterTime + `, now()), @after_id)`

	matchesDeadFilter = ofType + ` AND @key::text IN ('', message_key) AND strpos(last_error, @error::text) > 0
		AND (NOT @exact::bool OR type = @type::text AND last_error = @error::text)
		AND (@since::float8 = 0 OR available_at >= after(now(), -@since::float8))`
	matchesKept = `@state::text IN ('finished', outcome) AND ` + ofType + ` AND (finished_at, id) < (` + afterTime + `, @after_id)
		ORDER BY finished_at DESC, id DESC LIMIT @max`
)

var (
	// listRunning looks only at the front of the queue, for the reason that [findHeld] gives.
	listRunning = &statement{SQL: selectSummary + `
		WHERE id = ANY(ARRAY(
			SELECT id FROM (
				SELECT id, token FROM messenger_messages WHERE ` + inDueRows + ` AND available_at <= now()
				ORDER BY available_at, id LIMIT 20000
			) AS front WHERE token IS NOT NULL AND id > @after_id))
		  AND ` + inState + ` ORDER BY id LIMIT @max`}

	listWaiting = &statement{SQL: firstHeads + selectSummary + `
		WHERE ` + inWaitingRows + ` AND ` + headInState + `
		ORDER BY available_at, id LIMIT @max`}

	listDelayed = &statement{SQL: firstHeads + selectSummary + `
		WHERE ` + inDelayedRows + ` AND ` + headInState + `
		ORDER BY available_at, id LIMIT @max`}

	listBlocked = &statement{SQL: selectSummary + `
		WHERE ` + inKeyRows + ` AND (message_key, id) > (@after_key::text, @after_id) AND ` + inState + `
		ORDER BY message_key, ` + byID + ` LIMIT @max`}

	listOfKey = &statement{SQL: selectSummary + `
		WHERE ` + inKeyRows + ` AND message_key = @key::text AND id > @after_id AND ` + inState + `
		ORDER BY ` + byID + ` LIMIT @max`}

	listDead = &statement{SQL: selectSummary + `
		WHERE ` + inDueRows + ` AND (available_at, id) < (` + afterTime + `, @after_id) AND ` + matchesDeadFilter + `
		ORDER BY available_at DESC, id DESC LIMIT @max`}

	listKept = &statement{SQL: selectKeptSummary + ` WHERE queue_name = @queue AND ` + matchesKept}

	// listKeptOfKey hides the queue's name from the planner, which would rather walk the whole queue than sort.
	listKeptOfKey = &statement{SQL: selectKeptSummary + `
		WHERE id = ANY(ARRAY(SELECT id FROM messenger_handled WHERE message_key = @key)) AND queue_name || '' = @queue
		  AND ` + matchesKept}
)

// List returns one page. Dead and finished messages come newest first, and the
// others in the order that they will start.
func (s *Store) List(ctx context.Context, l Listing) (page []Summary, err error) {
	list, start := l.statement()
	if list == nil {
		return nil, fmt.Errorf("there is no state %q", l.State)
	}
	a := l.addArgs(args{
		"queue": l.Queue, "state": string(l.State), "max": l.Max,
		"after_at": cmp.Or(l.After.At, start), "after_key": l.After.Key, "after_id": l.After.ID,
	})
	if page, found, err := s.searchByType(ctx, l, a); found || err != nil {
		return page, err
	}
	err = s.read(ctx, list.With(a).Each(collectSummaries(&page)))
	return page, err
}

// statement also returns the time at which the listing starts.
func (l Listing) statement() (list *statement, start string) {
	const earliest, latest = "-infinity", "infinity" // as text too, they sort around SQLite's times
	switch {
	case l.State == Dead:
		return listDead, latest
	case l.State.Kept() && l.Key != "":
		return listKeptOfKey, latest
	case l.State.Kept():
		return listKept, latest
	case l.Key != "":
		return listOfKey, earliest
	}
	return map[State]*statement{Running: listRunning, Waiting: listWaiting, Delayed: listDelayed, Blocked: listBlocked}[l.State], earliest
}
