package sqlqueue

import (
	"context"
	"errors"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

var (
	queuesWithKept = queueNames("messenger_handled", "true")

	findStaleKept = &statement{SQL: `
		SELECT id FROM messenger_handled WHERE queue_name = @queue AND finished_at <= after(now(), -@keep::float8)
		ORDER BY finished_at, id LIMIT @max`}
	deleteKept = &statement{SQL: `DELETE FROM messenger_handled WHERE id = ANY(@ids)`}
)

// PruneHandled deletes the kept messages that are older than their queue's
// KeepHandled, which is all of them once it has none, and returns their number.
func (s *Store) PruneHandled(ctx context.Context) (pruned int64, err error) {
	var queues []string
	if err := s.read(ctx, queuesWithKept.With(nil).Each(sqldb.Collect(&queues))); err != nil || len(queues) == 0 {
		return 0, err
	}
	err = inBatches(func() (int, error) {
		var ids []int64
		steps := column(queues, func(queue *string) step {
			a := args{"queue": *queue, "keep": s.options.Queues[*queue].KeepHandled, "max": BatchSize}
			return findStaleKept.With(a).Each(sqldb.Collect(&ids))
		})
		if err := s.read(ctx, steps...); err != nil || len(ids) == 0 {
			return 0, err
		}
		return len(ids), s.run(ctx, deleteKept.With(args{"ids": ids}).Count(&pruned))
	})
	return pruned, err
}

var coordinationPrunings = []*statement{
	pruningLapsed("messenger_locks", "name", "expires_at"),
	pruningLapsed("messenger_finished", "digest", "expires_at"),
	pruningLapsed("messenger_rates", "digest", "greatest(refilled_at, booked_until)"),
}

// pruningLapsed passes over locked rows, which are being used again.
func pruningLapsed(table, key, end string) *statement {
	return &statement{SQL: `
		DELETE FROM ` + table + ` WHERE ` + key + ` = ANY(ARRAY(
			SELECT ` + key + ` FROM ` + table + ` WHERE ` + end + ` <= seconds(now()) LIMIT @batch FOR UPDATE SKIP LOCKED))`}
}

// PruneCoordination removes the locks, idempotency keys and rates of single keys
// that no longer have any effect, and returns their number.
func (s *Store) PruneCoordination(ctx context.Context) (pruned int64, err error) {
	for _, pruning := range coordinationPrunings {
		err = errors.Join(err, inBatches(func() (int, error) {
			before := pruned
			err := s.run(ctx, pruning.With(args{"batch": BatchSize}).Count(&pruned))
			return int(pruned - before), err
		}))
	}
	return pruned, err
}
