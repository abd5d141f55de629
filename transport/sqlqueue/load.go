package sqlqueue

import (
	"context"
	"time"
)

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
