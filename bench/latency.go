package main

import "time"

var latency = workload{
	name:  "latency",
	needs: onPostgres | consuming,
	metrics: []metric{
		{title: "dispatch to handler start, median", unit: milliseconds, ratio: 1.8},
		{title: "dispatch to handler start, p99", unit: milliseconds, ratio: 2},
	},
	run: func(t *trial) []float64 {
		waits := trickle(t, load{Count: 600})
		return []float64{quantile(waits, 0.5), quantile(waits, 0.99)}
	},
}

var latencySQLite = workload{
	name:    "sqlite-latency",
	needs:   onSQLite | consuming,
	metrics: []metric{{title: "SQLite dispatch to handler start, median", unit: milliseconds, ratio: 5}},
	run:     medianWait(load{Count: 200}),
}

var latencyAfterCommit = workload{
	name:    "commit-latency",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: []metric{{title: "a 20 ms transaction's commit to handler start, median", unit: milliseconds, bound: 10}},
	run:     medianWait(load{Count: 100, Mode: inTransaction, Lead: 20 * time.Millisecond}),
}

var lateness = workload{
	name:    "lateness",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: []metric{{title: "a delayed message's due time to handler start, median", unit: milliseconds, bound: 10}},
	run:     medianWait(load{Count: 200, Mode: delayed, Lead: 250 * time.Millisecond}),
}

func medianWait(full load) func(*trial) []float64 {
	return func(t *trial) []float64 { return []float64{quantile(trickle(t, full), 0.5)} }
}

// trickle dispatches from one process to an idle worker in another. It returns
// the milliseconds from each message's Sent to its handler's start.
func trickle(t *trial, full load) []float64 {
	full.Pause = 10 * time.Millisecond
	warmUp, timed := full, full
	warmUp.Count, timed.Count = 30, t.scaled(full.Count)

	dsn := t.database()
	producer, worker := t.start(dsn), t.start(dsn)
	worker.consume(handling{Timed: true})
	producer.dispatch(warmUp)
	worker.await(warmUp.Count)
	t.checkpoint(dsn)

	producer.dispatch(timed)
	waits := worker.await(warmUp.Count + timed.Count).Latencies
	producer.awaitEmpty()
	return inMilliseconds(waits...)
}

func inMilliseconds(durations ...time.Duration) []float64 {
	values := make([]float64, len(durations))
	for i, d := range durations {
		values[i] = d.Seconds() * 1000
	}
	return values
}
