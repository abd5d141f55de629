package sqlqueue

import (
	"cmp"

	"github.com/messenger/messenger/transport"
)

const (
	// endingKeys is for use before the settle, to see that the rows which end are still held.
	// [asWorker] keeps them so.
	endingKeys = `SELECT id AS ending, queue_name AS queue, message_key AS name FROM ` + heldRows + ` AND turn = ` + hasTurn

	// nextOfKey looks first within @reach ids, if that is not zero. Even for LIMIT 1,
	// PostgreSQL checks every entry on an index page that is within a scan's bounds.
	nextOfKey = `coalesce(
		CASE WHEN @reach::bigint > 0 AND k.ending < 1::bigint << 62 -- where the sum cannot overflow
		     THEN (` + othersOfKey + ` AND id <= k.ending + @reach ORDER BY ` + byID + ` LIMIT 1) END,
		(` + othersOfKey + ` ORDER BY ` + byID + ` LIMIT 1))`
	othersOfKey = `SELECT id ` + rowsOfKey + ` AND id + 0 <> k.ending`
)

var (
	// passTurns spares a key's next row the admission after its claim. One that
	// may yet be superseded or overtaken, or that is being admitted, is only marked.
	// Sorted keys visit each page of their index once.
	passTurns = unparking(`
		UPDATE messenger_messages SET parked = false,
			turn = CASE WHEN token IS NULL AND available_at <= now() AND key_mode IS DISTINCT FROM 'latest'
			            THEN ` + hasTurn + ` ELSE ` + nextUp + ` END
		WHERE id = ANY(ARRAY(SELECT ` + nextOfKey + ` FROM (` + endingKeys + ` ORDER BY message_key) AS k))`)

	// markOvertaken marks the dead letters that a later message of their key has passed.
	markOvertaken = &statement{
		Postgres: `
			UPDATE messenger_messages SET overtaken = true WHERE id = ANY(ARRAY(
				SELECT unnest(ARRAY(SELECT id FROM messenger_messages WHERE ` + overtakenBy + `)) FROM (` + endingKeys + `) AS k
				WHERE (SELECT true FROM messenger_messages WHERE origin IS NOT NULL AND message_key IS NOT NULL ORDER BY origin LIMIT 1)))`,
		SQLite: `
			UPDATE messenger_messages SET overtaken = true WHERE id IN (
				SELECT id FROM (` + endingKeys + `) AS k CROSS JOIN messenger_messages WHERE ` + overtakenBy + `)`,
	}
)

const overtakenBy = `origin = k.queue AND message_key = k.name AND id + 0 < k.ending AND NOT overtaken`

// passSteps returns what must go before the settlements for their keys to go on,
// and adds those keys to ks.
func (ks *keySet) passSteps(settlements []transport.Settlement, reach int64) (steps []step) {
	ending := batches{}
	for i := range settlements {
		switch s, d := &settlements[i], settlements[i].Delivery; {
		case d.Key == "":
		case s.Action != transport.Done && d.KeyMode == transport.Latest:
			ks.addLatest(d.Queue, d.Key, d.Type)
		case s.Action == transport.Retry || s.Action == transport.Release:
			ks.lock(d.Key)
		default:
			ks.lock(d.Key)
			ending.add(s)
		}
	}
	for b, ids := range ending {
		a := heldArgs(ids, b.token)
		a["reach"], ks.firstEnding = reach, min(cmp.Or(ks.firstEnding, ids[0]), ids[0])
		if b.action == transport.Done {
			steps = append(steps, markOvertaken.With(a))
		}
		steps = append(steps, passTurns.With(a).Each(ks.noteUnparked))
	}
	return steps
}

// reach is how far, in ids, the next turns will most likely pass, judged from these.
func (ks *keySet) reach() int64 {
	const farthest = 1 << 30
	return 2 * min(max(ks.lastUnparked-ks.firstEnding, 0), farthest)
}
