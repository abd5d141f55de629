package sqlqueue

import (
	"context"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	// firstHeads finds the heads of a queue's first keys by hopping from one to the
	// next, whatever waits behind each. Past some thousands, it is quicker to read every row.
	firstHeads = `
		WITH RECURSIVE hop(head, name, n) AS (
			SELECT 0::bigint, coalesce((SELECT message_key FROM messenger_messages WHERE false), '')::text, 0 -- in the column's collation
			UNION ALL
			SELECT m.id, m.message_key::text, n + 1 FROM hop CROSS JOIN messenger_messages AS m
			WHERE n < ` + mostHops + ` AND m.id = ANY(ARRAY(
				SELECT id FROM messenger_messages WHERE ` + inKeyRows + ` AND message_key > hop.name
				ORDER BY message_key, ` + byID + ` LIMIT 1))
		)`
	mostHops = `5000`
	// awaitsAdmission is true of a key's first row that is its head, and has yet to get the turn.
	awaitsAdmission = `token IS NULL AND NOT parked AND turn <> ` + hasTurn
	// pastFirstHeads is true of the keys that firstHeads did not get to.
	pastFirstHeads = `message_key > (SELECT name FROM hop WHERE n = ` + mostHops + `)`
)

// countQueue counts all but the head of a key as blocked, parked yet or not. Its
// scans of keys depend on hop, or PostgreSQL would start parallel workers for them
// however small the queue, at some milliseconds each.
var countQueue = &statement{SQL: firstHeads + `
	SELECT count(*) FILTER (WHERE token IS NULL AND available_at <= now()),
	       count(*) FILTER (WHERE token IS NULL AND available_at > now()),
	       count(token),
	       (SELECT (SELECT count(*) FROM messenger_messages WHERE ` + inKeyRows + ` AND message_key > hop.name) FROM hop WHERE n = 0)
	           - count(*) FILTER (WHERE keyed),
	       coalesce(seconds(now()) - seconds(min(available_at) FILTER (WHERE token IS NULL)), 0)
	FROM (
		SELECT token, available_at, message_key IS NOT NULL AND origin IS NULL AS keyed FROM messenger_messages
		WHERE ` + inDueRows + ` AND (message_key IS NULL OR origin IS NOT NULL OR token IS NOT NULL OR turn = ` + hasTurn + `)
		UNION ALL
		SELECT token, available_at, true FROM hop CROSS JOIN messenger_messages WHERE id = ANY(ARRAY[hop.head]) AND ` + awaitsAdmission + `
		UNION ALL
		SELECT token, available_at, true FROM (
			SELECT token, available_at, turn, parked, message_key, lag(message_key) OVER (ORDER BY message_key, ` + byID + `) AS previous
			FROM messenger_messages WHERE ` + inKeyRows + ` AND ` + pastFirstHeads + `
		) AS later WHERE previous IS DISTINCT FROM message_key AND ` + awaitsAdmission + ` AND EXISTS (SELECT 1 FROM hop WHERE n = ` + mostHops + `)
	) AS unblocked`}

// Depth implements [transport.Store].
func (s *Store) Depth(ctx context.Context, queues []string) ([]transport.Depth, error) {
	depths := make([]transport.Depth, len(queues))
	steps := make([]step, len(queues))
	for i, queue := range queues {
		d := &depths[i]
		d.Queue = queue
		steps[i] = countQueue.With(args{"queue": queue}).Each(func(row sqldb.Row) error {
			var oldest float64
			err := row.Scan(&d.Due, &d.Delayed, &d.Running, &d.Blocked, &oldest)
			d.Oldest = max(0, sqldb.Duration(oldest))
			return err
		})
	}
	return depths, s.read(ctx, steps...)
}

var takenSlots = &statement{SQL: `
	SELECT count(*) FROM messenger_slots AS s
	WHERE queue_name = @queue AND token = (SELECT m.token FROM messenger_messages AS m WHERE m.id = s.message_id)`}

// WaitForWorker returns how long a queue's first message has lacked nothing but
// a free worker. Time spent behind a pause or a limit does not count. Unlike
// [Store.Depth], it costs the same however long the queue is.
func (s *Store) WaitForWorker(ctx context.Context, queue string) (time.Duration, error) {
	var seen outlook
	var running int
	if err := s.read(ctx, s.peek([]string{queue}, nil, &seen), takenSlots.With(args{"queue": queue}).Into(&running)); err != nil {
		return 0, err
	}
	if most := s.options.Queues[queue].MaxConcurrency; most > 0 && running >= most {
		return 0, nil
	}
	return max(-seen.waits[queue], 0), nil
}
