package main

import (
	"strconv"
	"strings"
	"time"
)

var redrive = workload{
	name:    "redrive",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: append([]metric{{title: "failed retry of 100,000 dead letters", unit: seconds, bound: 10}}, flatMemory...),
	run: func(t *trial) []float64 {
		small, large := retryAll(t, t.scaled(10_000)), retryAll(t, t.scaled(100_000))
		return []float64{large.elapsed.Seconds(), large.peak, large.peak / small.peak}
	},
}

func retryAll(t *trial, count int) cost {
	defer t.scope()()
	i := t.install("")
	t.insertDead(i.dsn, count)
	c := i.run("failed", "retry", "--all", "--force")
	t.expectNumber(i.dsn, countMessages+" WHERE origin IS NULL AND queue_name = '"+firstTransport+"'", count)
	return c
}

const listing = 200 // milliseconds

// timedCommands has each command that ends by itself and needs the database or config. ID and
// DEAD stand for a waiting message and a dead letter, new ones at each use.
var timedCommands = []struct {
	line  string
	bound float64
}{
	{"dispatch bench {}", 30},
	{"stats", 500},
	{"workers", listing},
	{"show", listing},
	{"show async", listing},
	{"show async ID", listing},
	{"failed show", listing},
	{"failed show DEAD", listing},
	{"failed show --stats", listing},
	{"schedule list", listing},
	{"failed retry DEAD --force", 0},
	{"failed remove DEAD --force", 0},
	{"cancel ID", 0},
	{"pause async", 0},
	{"resume async", 0},
	{"stop-workers", 0},
	{"schedule run tick", 0},
	{"lock bench -- true", 0},
	{"migrate", 0},
	{"check", 0},
	{"doctor", 0},
}

var commands = workload{
	name:    "commands",
	needs:   onPostgres,
	only:    onlyOurs,
	long:    true,
	metrics: commandMetrics(),
	run:     timeCommands,
}

func commandMetrics() (metrics []metric) {
	for _, c := range timedCommands {
		metrics = append(metrics, metric{title: "`" + c.line + "` on a million rows", unit: milliseconds, bound: c.bound})
	}
	return metrics
}

func timeCommands(t *trial) (medians []float64) {
	const repeats = 5
	least := repeats * len(timedCommands)
	waiting, dead := max(least, t.scaled(900_000)), max(least, t.scaled(100_000))
	i := t.install(`handlers: {bench: {exec: ["true"]}}` + "\n" + `schedule: {tick: {every: 1d, type: bench}}`)
	t.insertWaiting(i.dsn, waiting)
	t.insertDead(i.dsn, dead)

	uses := 0
	for _, c := range timedCommands {
		statuses := []int{0}
		if c.line == "doctor" {
			statuses = []int{0, 1} // nobody consumes the backlog, which is a fault
		}
		var times []time.Duration
		for range repeats {
			ids := strings.NewReplacer("ID", strconv.Itoa(waiting-uses), "DEAD", strconv.Itoa(waiting+dead-uses))
			times = append(times, i.runAccepting(statuses, strings.Fields(ids.Replace(c.line))...).elapsed)
			uses++
		}
		medians = append(medians, quantile(inMilliseconds(times...), 0.5))
	}
	return medians
}
