package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/messenger/messenger/internal/testenv"
)

// A metric is one row of the table. Its target is every one of ratio and bound that is set.
type metric struct {
	title string
	unit  unit
	ratio float64 // how many times better than the best peer ours must be
	rival string  // the peer that ratio refers to, if not the best
	bound float64 // the worst value that ours may have
}

type unit struct {
	suffix        string
	decimals      int
	lowerIsBetter bool
}

var (
	perSecond    = unit{suffix: "/s"}
	milliseconds = unit{suffix: " ms", decimals: 2, lowerIsBetter: true}
	seconds      = unit{suffix: " s", decimals: 2, lowerIsBetter: true}
	megabytes    = unit{suffix: " MB", lowerIsBetter: true}
	share        = unit{suffix: "%"} // of a rate that the same run measured
	growth       = unit{suffix: "x", decimals: 2, lowerIsBetter: true}
	ofACore      = unit{suffix: "% of a core", decimals: 2, lowerIsBetter: true}
)

func (u unit) format(value float64) string {
	digits := strconv.FormatFloat(value, 'f', u.decimals, 64)
	for i := len(digits) - 3; u.decimals == 0 && i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits + u.suffix
}

// advantage says how many times better value is than other.
func (u unit) advantage(value, other float64) float64 {
	if u.lowerIsBetter {
		return other / value
	}
	return value / other
}

// A row is a metric and what each contender, by name, made of it.
type row struct {
	metric
	values map[string][]float64
	failed map[string]bool
}

func newRows(w workload) []row {
	var rows []row
	for _, m := range w.metrics {
		rows = append(rows, row{metric: m, values: map[string][]float64{}, failed: map[string]bool{}})
	}
	return rows
}

// record enters a run in its workload's rows, and returns it as text.
func record(rows []row, c contender, values []float64, err error) string {
	var parts []string
	for i, r := range rows {
		if err != nil {
			r.failed[c.name] = true
			continue
		}
		r.values[c.name] = append(r.values[c.name], values[i])
		parts = append(parts, r.unit.format(values[i]))
	}
	if err != nil {
		return "failed: " + err.Error()
	}
	return strings.Join(parts, ", ")
}

func table(entrants []contender, rows []row) string {
	header := []string{"Workload"}
	for _, c := range entrants {
		header = append(header, c.name)
	}
	header = append(header, "Against peer", "Target", "Result")
	lines := [][]string{header, slices.Repeat([]string{"---"}, len(header))}
	for _, r := range rows {
		line := []string{r.title}
		for _, c := range entrants {
			line = append(line, r.cell(c))
		}
		ratio, result := r.judge(entrants)
		lines = append(lines, append(line, ratio, r.target(), result))
	}
	var out strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(line, " | "))
	}
	return out.String()
}

func (r row) cell(c contender) string {
	values := r.values[c.name]
	switch {
	case r.failed[c.name]:
		return "failed"
	case len(values) == 0:
		return ""
	case len(values) == 1:
		return r.unit.format(values[0])
	}
	median := quantile(values, 0.5)
	return fmt.Sprintf("%s ±%.0f%%", r.unit.format(median), 50*(slices.Max(values)-slices.Min(values))/median)
}

func (m metric) target() string {
	var parts []string
	if m.ratio > 0 {
		parts = append(parts, fmt.Sprintf("%gx", m.ratio))
	}
	if m.bound > 0 {
		parts = append(parts, m.unit.format(m.bound))
	}
	return strings.Join(parts, " and ")
}

// judge leaves blank what the figures cannot tell.
func (r row) judge(entrants []contender) (ratio, result string) {
	_, value := r.best(entrants, ours)
	rival, rivalValue := r.best(entrants, peer)
	if value == 0 {
		return "", ""
	}
	advantage := r.unit.advantage(value, rivalValue)
	if rivalValue > 0 {
		ratio = fmt.Sprintf("%.2fx %s", advantage, rival)
	}
	switch {
	case r.target() == "", r.ratio > 0 && rivalValue == 0:
		return ratio, ""
	case advantage < r.ratio, r.bound > 0 && r.unit.advantage(value, r.bound) < 1:
		return ratio, "missed"
	default:
		return ratio, "met"
	}
}

// best returns the best median in a role, or zero if it has none. A failed run voids a contender's others.
func (r row) best(entrants []contender, role role) (name string, median float64) {
	for _, c := range entrants {
		if c.role != role || role == peer && r.rival != "" && c.name != r.rival || r.failed[c.name] || len(r.values[c.name]) == 0 {
			continue
		}
		if m := quantile(r.values[c.name], 0.5); median == 0 || r.unit.advantage(m, median) > 1 {
			name, median = c.name, m
		}
	}
	return name, median
}

// quantile interpolates between the nearest two values. It is zero for none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	index, fraction := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(index)], sorted[min(int(index)+1, len(sorted)-1)]
	return low + fraction*(high-low)
}

func describeMachine(ctx context.Context, server *testenv.Postgres) (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	processors, err := proc.CPUInfo()
	if err != nil {
		return "", err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return "", err
	}
	conn, err := pgx.Connect(ctx, server.DSN())
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	return fmt.Sprintf("%d cores of %s, %.0f GiB, %s/%s, %s, PostgreSQL %s.",
		runtime.NumCPU(), processors[0].ModelName, float64(*memory.MemTotalBytes)/(1<<30),
		runtime.GOOS, runtime.GOARCH, runtime.Version(), conn.PgConn().ParameterStatus("server_version")), nil
}
