package sqlqueue

import (
	"context"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

var (
	readStop    = &statement{SQL: `SELECT stop FROM messenger_workers WHERE id = @worker`}
	readCancels = &statement{SQL: `
		SELECT message_id, coalesce((SELECT queue_name FROM messenger_messages WHERE id = message_id AND worker = @worker), '')
		FROM messenger_cancels`}
)

// followOrders passes on what operators ask. It looks after each wake-up and
// renewal, and more often unless the worker is idle. Errors are left to the
// renewals to report.
func (l *lease) followOrders(ctx context.Context, notify func(transport.Notice), lookAgain <-chan struct{}) {
	const leastGap, busyGap = 50 * time.Millisecond, time.Second
	for {
		last := time.Now()
		soon, foundWork := (<-chan time.Time)(nil), l.foundWork
		if !l.idle.Load() || l.held.Load() > 0 {
			soon, foundWork = time.After(busyGap), nil
		}
		select {
		case <-foundWork:
			continue
		case <-lookAgain:
			clock.Sleep(ctx, leastGap-time.Since(last))
		case <-soon:
		case <-ctx.Done():
			return
		}
		_ = l.voidUnanswered(ctx)

		var stop bool
		a := args{"worker": l.worker.ID}
		steps := []step{readStop.With(a).Into(&stop)}
		if l.held.Load() > 0 {
			steps = append(steps, readCancels.With(a).Each(func(row sqldb.Row) error {
				cancel := transport.Notice{Kind: transport.CancelRequested}
				var id int64
				err := row.Scan(&id, &cancel.Queue)
				if cancel.ID = formatID(id); err == nil && cancel.Queue != "" {
					notify(cancel)
				}
				return err
			}))
		}
		if l.tenure.begun() && l.db.Read(ctx, steps...) == nil && stop {
			notify(transport.Notice{Kind: transport.StopRequested})
		}
	}
}
