package app_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/testenv"
)

func TestSlowScheduledRunsNeitherOverlapNorRepeat(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		const every = 20 * time.Millisecond
		var (
			hosts        sync.WaitGroup
			inside, runs atomic.Int32
			last         atomic.Int64
		)
		ctx, stop := context.WithCancel(t.Context())
		defer hosts.Wait()
		defer stop()
		for range 3 {
			a := open(t, fmt.Sprintf(`{database: %q, transports: {async: {}}, routing: {report: async}}`, dsn))
			must(t, a.Schedule(app.Schedule{Name: "often", Every: every, Message: messenger.Raw{Type: "report"}}))
			messenger.HandleRaw(a.Bus, "report", func(ctx context.Context, _ *messenger.Envelope) error {
				defer inside.Add(-1)
				tick, ok := app.TickFrom(ctx)
				if at := tick.UnixNano(); inside.Add(1) > 1 || !ok || at%int64(every) != 0 || last.Swap(at) >= at {
					t.Errorf("the run for %s overlaps, is off the beat or is out of order", tick)
				}
				time.Sleep(4 * every) // the work
				runs.Add(1)
				return nil
			})
			hosts.Go(func() {
				if _, err := a.Consume(ctx, nil, app.Concurrency(2)); err != nil {
					t.Error(err)
				}
			})
		}
		testenv.Eventually(t, "five runs", func() bool { return runs.Load() >= 5 })
	})
}

func TestAScheduleWithNoRouteIsRefused(t *testing.T) {
	a := open(t, `{transports: {async: {}}}`)
	wantError(t, a.Schedule(app.Schedule{Name: "n", Cron: "@daily", Message: messenger.Raw{Type: "report"}}), "has no route")
}
