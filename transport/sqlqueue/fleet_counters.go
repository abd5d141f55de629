package sqlqueue

import (
	"context"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	// MaxSeries bounds the pairs of transport and type that are counted apart.
	MaxSeries = 500
	// OtherTypes stands for the types that came after that.
	OtherTypes = "(other)"

	keptMinutes = 25 * 60
)

// A Series is what counts are kept for.
type Series struct{ Transport, Type string }

// Counts say what has happened to some messages.
type Counts struct {
	Handled    int64 `json:"handled"`
	Failed     int64 `json:"failed"` // attempts, the last before a dead letter too
	Dead       int64 `json:"dead"`
	Superseded int64 `json:"superseded"`
	Duplicate  int64 `json:"duplicate"`

	// Each attempt adds its time in the handlers, and from being due to starting.
	HandlerSeconds float64 `json:"handler_seconds"`
	WaitSeconds    float64 `json:"wait_seconds"`
}

// Attempts is how many times handlers ran to a result.
func (c Counts) Attempts() int64 { return c.Handled + c.Failed }

// Add adds more to c.
func (c *Counts) Add(more Counts) {
	c.Handled += more.Handled
	c.Failed += more.Failed
	c.Dead += more.Dead
	c.Superseded += more.Superseded
	c.Duplicate += more.Duplicate
	c.HandlerSeconds += more.HandlerSeconds
	c.WaitSeconds += more.WaitSeconds
}

func (c *Counts) scan(row sqldb.Row, first ...any) error {
	return row.Scan(append(first, &c.Handled, &c.Failed, &c.Dead, &c.Superseded, &c.Duplicate, &c.HandlerSeconds, &c.WaitSeconds)...)
}

const (
	thisSecond = `CAST(seconds(now()) AS bigint)`
	thisMinute = `(` + thisSecond + ` / 60)`

	countColumns = `handled, failed, dead, superseded, duplicate, handler_seconds, wait_seconds`
	countValues  = `@handled, @failed, @dead, @superseded, @duplicate, @handler_seconds, @wait_seconds`
	addToCounts  = `DO UPDATE SET handled = c.handled + excluded.handled, failed = c.failed + excluded.failed, dead = c.dead + excluded.dead,
		superseded = c.superseded + excluded.superseded, duplicate = c.duplicate + excluded.duplicate,
		handler_seconds = c.handler_seconds + excluded.handler_seconds, wait_seconds = c.wait_seconds + excluded.wait_seconds`
	sumsOfCounts = `sum(handled)::bigint, sum(failed)::bigint, sum(dead)::bigint, sum(superseded)::bigint, sum(duplicate)::bigint,
		sum(handler_seconds), sum(wait_seconds)`

	countedType = `coalesce(
		(SELECT type FROM messenger_totals WHERE transport = @transport::text AND type = @type::text),
		CASE WHEN (SELECT count(*) FROM messenger_totals) < @max THEN @type::text ELSE @other::text END)`

	inLastSteps = `FROM messenger_minutes WHERE minute >= (` + thisMinute + ` / @step - @steps + 1) * @step`
)

var (
	// lockCounters makes the bound on series exact, and lets writers take rows in any order.
	lockCounters = &statement{Postgres: `SELECT pg_advisory_xact_lock(hashtextextended('messenger_totals', 0))`}

	addToTotals = &statement{SQL: `
		INSERT INTO messenger_totals AS c (transport, type, ` + countColumns + `)
		VALUES (@transport::text, ` + countedType + `, ` + countValues + `)
		ON CONFLICT (transport, type) ` + addToCounts}

	addToMinute = &statement{SQL: `
		INSERT INTO messenger_minutes AS c (minute, transport, type, ` + countColumns + `)
		VALUES (` + thisMinute + `, @transport::text, ` + countedType + `, ` + countValues + `)
		ON CONFLICT (minute, transport, type) ` + addToCounts}

	listTotals = &statement{SQL: `SELECT transport, type, ` + countColumns + ` FROM messenger_totals`}

	countedSpan = &statement{SQL: `SELECT ` + thisSecond + `, coalesce(min(minute), ` + thisMinute + `) * 60 ` + inLastSteps}
	sumByStep   = &statement{SQL: `SELECT minute / @step, transport, ` + sumsOfCounts + ` ` + inLastSteps + ` GROUP BY 1, 2`}
	sumBySeries = &statement{SQL: `SELECT transport, type, ` + sumsOfCounts + ` ` + inLastSteps + ` GROUP BY 1, 2`}

	hasOldMinutes    = &statement{SQL: `SELECT EXISTS (SELECT 1 FROM messenger_minutes WHERE minute < ` + thisMinute + ` - @kept)`}
	deleteOldMinutes = &statement{SQL: `DELETE FROM messenger_minutes WHERE minute < ` + thisMinute + ` - @kept`}
)

// AddCounts adds to the totals, and to the current minute by the database's clock.
func (s *Store) AddCounts(ctx context.Context, counts map[Series]*Counts) error {
	steps := []step{lockCounters.With(nil)}
	for series, c := range counts {
		a := args{
			"transport": series.Transport, "type": series.Type, "max": MaxSeries, "other": OtherTypes,
			"handled": c.Handled, "failed": c.Failed, "dead": c.Dead, "superseded": c.Superseded, "duplicate": c.Duplicate,
			"handler_seconds": c.HandlerSeconds, "wait_seconds": c.WaitSeconds,
		}
		steps = append(steps, addToTotals.With(a), addToMinute.With(a))
	}
	return s.run(ctx, steps...)
}

// Totals returns all that was ever counted. Nothing lowers or removes a total.
func (s *Store) Totals(ctx context.Context) (map[Series]Counts, error) {
	totals := map[Series]Counts{}
	return totals, s.read(ctx, listTotals.With(nil).Each(collectCounts(totals)))
}

// Activity is what was counted in the latest steps of time, of which the last is still going on.
type Activity struct {
	// Start begins the first step, and First the first minute that has counts.
	Start, First, Now time.Time
	Steps             map[string][]Counts // by transport, oldest first
	Sums              map[Series]Counts
}

// Activity reaches back so many steps, each a whole number of minutes, and a day at most.
func (s *Store) Activity(ctx context.Context, each time.Duration, steps int) (Activity, error) {
	activity := Activity{Steps: map[string][]Counts{}, Sums: map[Series]Counts{}}
	var now, first int64
	firstStep := func() int64 { return now/int64(each.Seconds()) - int64(steps) + 1 }
	place := func(row sqldb.Row) error {
		var (
			at   int64
			name string
			c    Counts
		)
		err := c.scan(row, &at, &name)
		if activity.Steps[name] == nil {
			activity.Steps[name] = make([]Counts, steps)
		}
		if i := at - firstStep(); 0 <= i && i < int64(steps) { // the clock may turn between statements
			activity.Steps[name][i] = c
		}
		return err
	}
	a := args{"step": int64(each / time.Minute), "steps": steps}
	err := s.read(ctx, countedSpan.With(a).Into(&now, &first), sumByStep.With(a).Each(place), sumBySeries.With(a).Each(collectCounts(activity.Sums)))
	activity.Start, activity.First, activity.Now = time.Unix(firstStep()*int64(each.Seconds()), 0), time.Unix(first, 0), time.Unix(now, 0)
	return activity, err
}

func collectCounts(counts map[Series]Counts) func(sqldb.Row) error {
	return func(row sqldb.Row) error {
		var (
			series Series
			c      Counts
		)
		err := c.scan(row, &series.Transport, &series.Type)
		counts[series] = c
		return err
	}
}

// PruneCounters deletes the minutes that [Store.Activity] no longer reaches, and returns their number.
func (s *Store) PruneCounters(ctx context.Context) (pruned int64, err error) {
	var found bool
	a := args{"kept": keptMinutes}
	if err := s.read(ctx, hasOldMinutes.With(a).Into(&found)); err != nil || !found {
		return 0, err
	}
	err = s.run(ctx, lockCounters.With(nil), deleteOldMinutes.With(a).Count(&pruned))
	return pruned, err
}
