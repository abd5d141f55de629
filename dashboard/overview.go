package dashboard

import (
	"cmp"
	"net/http"
	"time"

	"github.com/messenger/messenger/internal/doctor"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const shownTypes = 50

type overview struct {
	Span     ops.Span
	Focus    string // the one transport that the charts and types are about
	Findings reading[doctor.Findings]
	Trouble  string // why numbers are missing

	Counted    bool // Backlog and Transports are known
	Backlog    backlog
	Workers    int64
	Charted    bool // Counts, Charts and Types are known
	Counts     sqlqueue.Counts
	Rate       string
	Charts     []chart
	Transports []transportRow
	Types      []typeRow
	MoreTypes  int64
}

// A backlog sums up transports.
type backlog struct {
	Waiting, Running, Delayed, Dead int64
	Oldest                          time.Duration
}

type transportRow struct {
	*ops.TransportStats
	Charts []chart
}

type typeRow struct {
	ops.TypeCounts
	Rate       string
	Took, Wait time.Duration
}

// Dropped counts the messages that their key made needless.
func (t typeRow) Dropped() int64 { return t.Superseded + t.Duplicate }

func (d *Dashboard) overviewPage(w http.ResponseWriter, r *http.Request) error {
	span, err := ops.ParseSpan(r.URL.Query().Get("span"))
	if err != nil {
		return err
	}
	s := d.snapshot
	start(s.stats, s.activity[span], s.fleet, s.findings)
	ctx, cancel := briefly(r)
	defer cancel()
	stats, activity, fleet := s.stats.get(ctx), s.activity[span].get(ctx), s.fleet.get(ctx)

	o := overview{Span: span, Focus: r.URL.Query().Get("transport"), Findings: s.findings.get(ctx)}
	if err := cmp.Or(stats.Err, activity.Err, fleet.Err); err != nil {
		o.Trouble = err.Error()
	}
	o.addTransports(stats.Value.Transports, activity.Value)
	o.addActivity(activity.Value)
	o.Charted = activity.Known() && activity.Err == nil
	for _, worker := range fleet.Value.Workers {
		if !worker.Silent {
			o.Workers++
		}
	}
	d.render(w, r, http.StatusOK, view{Template: "overview", Title: "Overview", Live: true, AsOf: stats.At, Loading: !stats.Known(), Page: o})
	return nil
}

func (o *overview) addTransports(transports ops.TransportList, activity ops.Activity) {
	o.Backlog = sumUp(transports)
	step, _ := o.Span.Steps()
	all := stepsOf(activity, o.Span, "")
	for _, t := range transports {
		if o.Counted = o.Counted || t.Error == ""; t.Failure {
			continue
		}
		row, steps := transportRow{TransportStats: t}, stepsOf(activity, o.Span, t.Name)
		for _, m := range measures {
			scale := steps
			if m.alarming { // on its own scale, a stray failure would look like a storm
				scale = all
			}
			row.Charts = append(row.Charts, newChart(m, steps, scale, step))
		}
		o.Transports = append(o.Transports, row)
	}
}

func (o *overview) addActivity(activity ops.Activity) {
	step, _ := o.Span.Steps()
	rateOf := func(c sqlqueue.Counts) string { return rate(float64(c.Handled) / max(float64(activity.Counted), 1)) }
	o.Counts = sumOf(stepsOf(activity, o.Span, ""))
	o.Rate = rateOf(o.Counts)
	steps := stepsOf(activity, o.Span, o.Focus)
	for _, m := range measures {
		o.Charts = append(o.Charts, newChart(m, steps, steps, step).withTips(steps, step))
	}
	for _, t := range activity.Types {
		switch {
		case o.Focus != "" && t.Transport != o.Focus:
		case len(o.Types) == shownTypes:
			o.MoreTypes++
		default:
			o.Types = append(o.Types, typeRow{t, rateOf(t.Counts), perAttempt(t.HandlerSeconds, t.Counts), perAttempt(t.WaitSeconds, t.Counts)})
		}
	}
}

// stepsOf returns the steps of one transport, or with no name of all together.
func stepsOf(activity ops.Activity, span ops.Span, name string) []sqlqueue.Counts {
	_, count := span.Steps()
	sums := make([]sqlqueue.Counts, count)
	for transport, steps := range activity.Transports {
		if name == "" || name == transport {
			for i, c := range steps {
				sums[i].Add(c)
			}
		}
	}
	return sums
}

func sumUp(transports ops.TransportList) (b backlog) {
	for _, t := range transports {
		if t.Failure {
			b.Dead += sizeOf(t)
			continue
		}
		b.Waiting, b.Running, b.Delayed = b.Waiting+t.Count, b.Running+t.Running, b.Delayed+t.Delayed
		b.Oldest = max(b.Oldest, t.Oldest.Duration())
	}
	return b
}

func sizeOf(t *ops.TransportStats) int64 { return t.Count + t.Delayed + t.Running + t.Blocked }
