package sqlqueue

import (
	"context"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// countQueue counts all but the head of a key as blocked, parked yet or not.
var countQueue = &statement{SQL: `
	SELECT count(*) FILTER (WHERE token IS NULL AND NOT behind AND available_at <= now()),
	       count(*) FILTER (WHERE token IS NULL AND NOT behind AND available_at > now()),
	       count(token),
	       count(*) FILTER (WHERE token IS NULL AND behind),
	       coalesce(seconds(now()) - seconds(min(available_at) FILTER (WHERE token IS NULL AND NOT behind)), 0)
	FROM (
		SELECT token, available_at, false AS behind FROM messenger_messages
		WHERE queue_name = @queue AND NOT parked AND (message_key IS NULL OR origin IS NOT NULL)
		UNION ALL
		SELECT token, available_at, row_number() OVER (PARTITION BY message_key ORDER BY turn, id) > 1 FROM messenger_messages
		WHERE queue_name = @queue AND message_key IS NOT NULL AND origin IS NULL
	) AS m`}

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
