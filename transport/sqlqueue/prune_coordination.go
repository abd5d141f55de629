package sqlqueue

import (
	"context"
	"errors"
)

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
