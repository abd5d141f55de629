package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger/transport/sqlqueue"
)

// A Span is how far an [Activity] reaches back.
type Span string

// The spans.
const (
	LastHour Span = "hour"
	LastDay  Span = "day"
)

// ParseSpan takes no text for the last hour.
func ParseSpan(text string) (Span, error) {
	span := cmp.Or(Span(text), LastHour)
	if span != LastHour && span != LastDay {
		return "", refuse("there is no span %.60q; give hour or day", text)
	}
	return span, nil
}

// Steps says how the span is divided.
func (s Span) Steps() (each time.Duration, count int) {
	if s == LastDay {
		return 30 * time.Minute, 48
	}
	return time.Minute, 60
}

// Activity is what workers have lately done.
type Activity struct {
	Start time.Time `json:"start"`
	Step  Seconds   `json:"step_seconds"`
	// Counted is the time since the first minute with counts, over which to take rates.
	Counted Seconds `json:"counted_seconds"`
	// Transports has a list of steps for each that was active. The last step is still going on.
	Transports map[string][]sqlqueue.Counts `json:"transports"`
	Types      []TypeCounts                 `json:"types"` // the busiest first
}

// TypeCounts are those of one type in one transport.
type TypeCounts struct {
	Transport string `json:"transport"`
	Type      string `json:"type"`
	sqlqueue.Counts
}

// Activity returns the counts of all workers on all hosts.
func (o *Ops) Activity(ctx context.Context, span Span) (Activity, error) {
	each, count := span.Steps()
	found, err := o.store.Activity(ctx, each, count)
	types := byName(found.Sums)
	slices.SortStableFunc(types, func(a, b TypeCounts) int { return cmp.Compare(b.Attempts(), a.Attempts()) })
	return Activity{
		Start: utc(found.Start), Step: secondsOf(each), Counted: secondsOf(max(found.Now.Sub(found.First), time.Second)),
		Transports: found.Steps, Types: types,
	}, err
}

// Totals returns all that was ever counted, by transport and type. No total ever goes down.
func (o *Ops) Totals(ctx context.Context) ([]TypeCounts, error) {
	totals, err := o.store.Totals(ctx)
	return byName(totals), err
}

func byName(counts map[sqlqueue.Series]sqlqueue.Counts) []TypeCounts {
	list := []TypeCounts{}
	for series, c := range counts {
		list = append(list, TypeCounts{series.Transport, series.Type, c})
	}
	slices.SortFunc(list, func(a, b TypeCounts) int {
		return cmp.Or(strings.Compare(a.Transport, b.Transport), strings.Compare(a.Type, b.Type))
	})
	return list
}
