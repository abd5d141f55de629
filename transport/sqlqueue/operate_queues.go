package sqlqueue

import (
	"context"
	"slices"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// queueNames hops through an index from one name to the next, so that its cost
// does not grow with the rows.
func queueNames(table, indexed string) *statement {
	names := `SELECT queue_name FROM ` + table + ` WHERE ` + indexed
	const first = ` ORDER BY queue_name LIMIT 1` // given min, a plan made for an empty table reads every row
	return &statement{SQL: `
		WITH RECURSIVE hop(name) AS (
			SELECT (` + names + first + `)
			UNION ALL
			SELECT (` + names + ` AND queue_name > hop.name` + first + `) FROM hop WHERE name IS NOT NULL
		)
		SELECT name FROM hop WHERE name IS NOT NULL`}
}

var (
	queuesInUse  = queueNames("messenger_messages", "NOT parked") // a parked row has a head that is not
	pausedQueues = &statement{SQL: `SELECT queue_name FROM messenger_queues WHERE paused`}

	pauseQueue = &statement{SQL: `
		INSERT INTO messenger_queues AS q (queue_name, paused) VALUES (@queue, true)
		ON CONFLICT (queue_name) DO UPDATE SET paused = true WHERE NOT q.paused`}
	resumeQueue = &statement{SQL: `UPDATE messenger_queues SET paused = false WHERE queue_name = @queue AND paused`}
)

// Queues returns the names of the queues that hold messages, and of those that are paused.
func (s *Store) Queues(ctx context.Context) (inUse, paused []string, err error) {
	err = s.read(ctx, queuesInUse.With(nil).Each(sqldb.Collect(&inUse)), pausedQueues.With(nil).Each(sqldb.Collect(&paused)))
	return slices.DeleteFunc(inUse, isForAlerts), paused, err
}

// Pause stops all claims from a queue until [Store.Resume]. It reports whether that is a change.
func (s *Store) Pause(ctx context.Context, queue string) (changed bool, err error) {
	var n int64
	err = s.run(ctx, pauseQueue.With(args{"queue": queue}).Count(&n))
	return n > 0, err
}

// Resume ends a pause, and reports whether there was one.
func (s *Store) Resume(ctx context.Context, queue string) (changed bool, err error) {
	var n int64
	if err := s.run(ctx, resumeQueue.With(args{"queue": queue}).Count(&n)); err != nil {
		return false, err
	}
	s.waker.wake(queue)
	return n > 0, nil
}
