package dashboard

import (
	"context"
	"time"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/doctor"
	"github.com/messenger/messenger/internal/ops"
)

// With a thrift of 100, a query keeps the database busy for a hundredth of the time at most.
var (
	lively = pace{least: time.Second, thrift: 100}
	steady = pace{least: 2 * time.Second, thrift: 100}
	// eager is for what costs little however much the database holds, and misleads if it is old.
	eager = pace{least: time.Second}
)

// A snapshot is all that the pages, the metrics and the API share.
type snapshot struct {
	*background

	stats    *cache[ops.Stats]
	fleet    *cache[ops.Fleet]
	dead     *cache[ops.DeadStats]
	activity map[ops.Span]*cache[ops.Activity]
	totals   *cache[[]ops.TypeCounts]
	findings *cache[doctor.Findings]
	healthy  *cache[bool]
}

func newSnapshot(a *app.App, o *ops.Ops, host string) *snapshot {
	b := newBackground()
	s := &snapshot{background: b}
	activity := func(span ops.Span, p pace) *cache[ops.Activity] {
		return newCache(b, p, func(ctx context.Context) (ops.Activity, error) { return o.Activity(ctx, span) })
	}
	s.stats = newCache(b, lively, o.Stats)
	s.fleet = newCache(b, lively, o.Workers)
	s.dead = newCache(b, lively, func(ctx context.Context) (ops.DeadStats, error) { return o.DeadStats(ctx, ops.Query{}) })
	s.activity = map[ops.Span]*cache[ops.Activity]{ops.LastHour: activity(ops.LastHour, steady), ops.LastDay: activity(ops.LastDay, steady)}
	s.totals = newCache(b, eager, o.Totals)
	examiner := doctor.New(a.Bus, a.Store)
	s.findings = newCache(b, steady, func(ctx context.Context) (doctor.Findings, error) {
		return examiner.Quick(ctx, s.stats.get(ctx).Value), nil
	})
	s.healthy = newCache(b, eager, func(ctx context.Context) (bool, error) { return o.Healthy(ctx, host) })
	return s
}

// expire follows an operator's change.
func (s *snapshot) expire() {
	s.stats.expire()
	s.fleet.expire()
	s.dead.expire()
	s.findings.expire()
}
