package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger/transport/sqlqueue"
)

// Charts are drawn one unit a step wide and this high, and the page stretches them.
const chartHeight = 100

// A measure is what one kind of chart shows of some counts.
type measure struct {
	Title, Class string
	alarming     bool
	value        func(c sqlqueue.Counts, step time.Duration) float64
	axis         func(value float64) string
	describe     func(c sqlqueue.Counts) string
}

var measures = []measure{
	{
		Title: "Throughput", Class: "throughput", axis: perMinute,
		value:    func(c sqlqueue.Counts, step time.Duration) float64 { return float64(c.Handled) / step.Minutes() },
		describe: func(c sqlqueue.Counts) string { return number(c.Handled) + " handled" },
	},
	{
		Title: "Failures", Class: "failures", axis: perMinute, alarming: true,
		value:    func(c sqlqueue.Counts, step time.Duration) float64 { return float64(c.Failed) / step.Minutes() },
		describe: func(c sqlqueue.Counts) string { return number(c.Failed) + " failed, " + number(c.Dead) + " dead" },
	},
	{
		Title: "Wait", Class: "wait",
		axis:  func(seconds float64) string { return lasting(time.Duration(seconds * float64(time.Second))) },
		value: func(c sqlqueue.Counts, _ time.Duration) float64 { return perAttempt(c.WaitSeconds, c).Seconds() },
		describe: func(c sqlqueue.Counts) string {
			if c.Attempts() == 0 {
				return "none started"
			}
			return lasting(perAttempt(c.WaitSeconds, c)) + " on average"
		},
	},
}

func (m measure) values(steps []sqlqueue.Counts, step time.Duration) []float64 {
	values := make([]float64, len(steps))
	for i, counts := range steps {
		values[i] = m.value(counts, step)
	}
	return values
}

func perMinute(value float64) string { return compact(value) + "/min" }

func perAttempt(seconds float64, c sqlqueue.Counts) time.Duration {
	return time.Duration(seconds / float64(max(c.Attempts(), 1)) * float64(time.Second))
}

// A chart has a bar for each step. The last is still growing.
type chart struct {
	measure
	Summary string
	Top     string // what a full bar stands for; empty if there are no bars
	Steps   int
	Bars    string // an SVG path
	Growing string // likewise
	Tips    []string
}

// newChart draws steps, high enough for the highest of scale.
func newChart(m measure, steps, scale []sqlqueue.Counts, step time.Duration) chart {
	c := chart{measure: m, Summary: m.describe(sumOf(steps)), Steps: len(steps)}
	values, highest := m.values(steps, step), slices.Max(m.values(scale, step))
	if highest <= 0 {
		return c
	}
	top, last := roundUp(highest), len(values)-1
	c.Top, c.Bars, c.Growing = m.axis(top), bars(values[:last], 0, top), bars(values[last:], last, top)
	return c
}

// withTips adds what each bar says under the pointer.
func (c chart) withTips(steps []sqlqueue.Counts, step time.Duration) chart {
	for i, counts := range steps {
		age := "Now"
		if ago := time.Duration(len(steps)-1-i) * step; ago > 0 {
			age = lasting(ago) + " ago"
		}
		c.Tips = append(c.Tips, age+": "+c.describe(counts))
	}
	return c
}

func bars(values []float64, first int, top float64) string {
	const gap, least = 0.14, 1.5 // the least keeps one failure beside thousands in sight
	var path strings.Builder
	for i, value := range values {
		if value > 0 {
			fmt.Fprintf(&path, "M%.2f %dv-%.1fh%.2fV%[2]dz", float64(first+i)+gap, chartHeight, max(least, chartHeight*value/top), 1-2*gap)
		}
	}
	return path.String()
}

// roundUp returns the next value that reads well on an axis.
func roundUp(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(value)))
	for _, round := range []float64{1, 1.5, 2, 3, 4, 6, 8} {
		if value <= round*unit {
			return round * unit
		}
	}
	return 10 * unit
}

func sumOf(steps []sqlqueue.Counts) (sum sqlqueue.Counts) {
	for _, c := range steps {
		sum.Add(c)
	}
	return sum
}
