package sqlqueue

import (
	"context"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// asListed is true of the rows that nobody has claimed or moved since they were read.
const asListed = `id = ANY(@ids) AND queue_name = @queue AND ` + letGo

var (
	removeUnclaimed = removing(`WHERE `+asListed, `WHERE `+asListed, "id", "")

	requestCancels = &statement{SQL: `
		INSERT INTO messenger_cancels (message_id) SELECT id FROM messenger_messages WHERE id = ANY(@ids) ORDER BY id
		ON CONFLICT (message_id) DO UPDATE SET message_id = excluded.message_id
		RETURNING message_id`}

	// cancelsToFinish are those whose messages are gone, or no longer held.
	cancelsToFinish = &statement{SQL: `
		SELECT message_id FROM messenger_cancels
		WHERE (SELECT token FROM messenger_messages WHERE id = message_id) IS NULL LIMIT @max`}

	forgetCancels = &statement{SQL: `
		DELETE FROM messenger_cancels
		WHERE message_id = ANY(@ids) AND (SELECT id FROM messenger_messages WHERE id = message_id) IS NULL`}
)

// Cancel removes those of the messages that no worker holds, and asks workers to
// interrupt the others. One that is in neither result has left by itself.
func (s *Store) Cancel(ctx context.Context, messages []Summary) (removed, interrupted []int64, err error) {
	if removed, err = s.Remove(ctx, messages); err != nil || len(removed) == len(messages) {
		return removed, nil, err
	}
	if err := s.run(ctx, requestCancels.With(args{"ids": idsOf(messages)}).Each(sqldb.Collect(&interrupted))); err != nil {
		return removed, nil, err
	}
	s.waker.wake("")
	return removed, interrupted, nil
}

// Remove removes messages, dead letters too, except those that have been claimed
// or moved since they were listed. It takes one transaction for each queue.
func (s *Store) Remove(ctx context.Context, messages []Summary) (removed []int64, err error) {
	for _, group := range byQueue(messages) {
		var (
			queue = group[0].Queue
			keys  keySet
			gone  []int64
		)
		keys.addAll(queue, group)
		steps := s.remove(removeUnclaimed, args{"ids": idsOf(group), "queue": queue}, outcomeCancelled, sqldb.Collect(&gone))
		if err := s.run(ctx, s.underKeys(&keys, steps...)...); err != nil {
			return removed, err
		}
		if removed = append(removed, gone...); keys.unparked != nil {
			s.waker.wake(queue)
		}
	}
	return removed, nil
}

// FinishCancels removes the cancelled messages that their workers did not, as
// when one crashed, and returns their number. It is a step of upkeep.
func (s *Store) FinishCancels(ctx context.Context) (removed int, err error) {
	err = inBatches(func() (int, error) {
		var ids []int64
		if err := s.read(ctx, cancelsToFinish.With(args{"max": BatchSize}).Each(sqldb.Collect(&ids))); err != nil || len(ids) == 0 {
			return 0, err
		}
		var left []Summary
		a := args{"ids": ids}
		if err := s.read(ctx, summariesByID.With(a).Each(collectSummaries(&left))); err != nil {
			return 0, err
		}
		gone, err := s.Remove(ctx, left)
		if removed += len(gone); err != nil {
			return 0, err
		}
		return len(ids), s.run(ctx, forgetCancels.With(a))
	})
	return removed, err
}
