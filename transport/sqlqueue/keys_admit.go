package sqlqueue

import (
	"context"
	"slices"

	"github.com/messenger/messenger/transport"
)

// giveTurns admits each claimed row that is its key's head. A head that has
// superseded the claimed row is taken in its place: waiting for the next claim
// would let a fast stream of them starve the key. A head of another type is left
// to its own admission, as it may itself be outdated.
const giveTurns = `
	UPDATE messenger_messages AS m SET turn = ` + hasTurn + `, parked = false, ` + claimed + `
	WHERE id = ANY(ARRAY(SELECT (` + firstOfKey + `) FROM ` + keyList + ` UNION ALL SELECT id FROM unnest(@holders::bigint[]) AS h(id)))
	  AND ` + notVoided + `
	  AND (token = @token AND (turn <> ` + hasTurn + ` OR key_mode = 'latest')
	       OR key_mode = 'latest' AND ` + notRunning + ` AND available_at <= now() AND coalesce(expires_at > now(), true)
	          AND (queue_name, message_key, type) IN (SELECT queue, name, kind FROM ` + latestList + `))
	  AND ` + isHead

var (
	admitHeads = &statement{Postgres: picking(giveTurns), SQLite: giveTurns + ` RETURNING id`}

	// parkOthers hands back all the rows of a voided claim: its worker may have
	// come back to life, and then no reaper will.
	parkOthers = &statement{SQL: `
		UPDATE messenger_messages SET parked = ` + notVoided + `, ` + unclaimed + `
		WHERE ` + stillHeld + ` AND (turn <> ` + hasTurn + ` OR NOT ` + notVoided + `)`}

	// parkAhead parks the blocked rows among a queue's next thousand. A latest
	// row is left to its own admission, where it supersedes what blocks it.
	parkAhead = &statement{SQL: `
		UPDATE messenger_messages SET parked = true
		WHERE id = ANY(ARRAY(
			SELECT candidate FROM (
				SELECT id AS candidate, queue_name AS queue, message_key AS name, key_mode AS mode FROM messenger_messages
				WHERE queue_name = @queue AND NOT parked AND available_at >= to_timestamp(@from_at) AND available_at <= now()
				  AND token IS NULL AND origin IS NULL AND turn <> ` + hasTurn + `
				ORDER BY available_at, id LIMIT 1000
			) AS k
			WHERE name IS NOT NULL AND mode IS DISTINCT FROM 'latest' AND candidate <> (` + firstOfKey + `)))
		  AND token IS NULL`}
)

// admit returns the claimed rows that may start, and parks those that wait for
// their keys. It is a transaction of its own: taking the keys' locks while the
// claim holds rows would deadlock.
func (c *claim) admit(ctx context.Context, queues []string, rows []claimedRow) ([]claimedRow, error) {
	var (
		keys       keySet
		candidates []int64
		holders    []int64 // those of them that have the turn already
		claimed    = len(rows)
		last       claimedRow
	)
	rows = slices.DeleteFunc(rows, func(row claimedRow) bool {
		switch {
		case row.KeyMode == transport.Latest:
			keys.addLatest(row.Queue, row.Key, row.Type)
		case row.Key != "" && !row.hasTurn:
			keys.add(row.Queue, row.Key)
		default:
			return false
		}
		if candidates, last = append(candidates, row.id), row; row.hasTurn {
			holders = append(holders, row.id)
		}
		return true
	})
	if len(candidates) == 0 {
		return rows, nil
	}

	admitted, err := c.fetch(ctx, queues, c.identity(), func(a args, pick picker) (transaction, afterCommit []step) {
		a["ids"], a["holders"] = candidates, holders
		supersede, report := c.store.supersede(&keys, keys.addArgs(a))
		steps := slices.Concat([]step{asWorker.With(a), lockKeys.With(a)}, supersede, []step{pick(admitHeads)})
		if c.store.options.Queues[queues[0]].MaxConcurrency > 0 {
			steps = append(steps, takeSlots.With(a))
		}
		if supersede != nil {
			steps = append(steps, unparkFirsts.With(a))
		}
		return append(steps, parkOthers.With(a)), report
	})
	if err != nil {
		return nil, err
	}
	c.result.Superseded = append(c.result.Superseded, keys.superseded...)
	rows = append(rows, admitted...)
	sortRows(rows, queues)

	if len(rows) < claimed {
		c.refund(ctx, queues[0], claimed-len(rows))
		c.claimAgainIn(atOnce)
	}
	if len(rows) == 0 && (claimed == c.want.Count || c.store.limited(queues[0])) {
		c.parkAhead(ctx, last)
	}
	return rows, nil
}

// parkAhead clears the way after a claim that took nothing but blocked rows.
// Without it, a worker with slow handlers would park a backlog one row at a time.
func (c *claim) parkAhead(ctx context.Context, from claimedRow) {
	buckets := make([]int32, keyBuckets)
	for i := range buckets {
		buckets[i] = int32(i)
	}
	const margin = 0.001 // on SQLite, a time without a fraction sorts before the same time with one
	a := args{"buckets": buckets, "queue": from.Queue, "from_at": from.at - margin}
	_ = c.db.Run(ctx, lockKeys.With(a), parkAhead.With(a)) // claims get there too, only later
}
