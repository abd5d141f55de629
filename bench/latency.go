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
		waits := trickle(t, t.scaled(1000))
		return []float64{quantile(waits, 0.5), quantile(waits, 0.99)}
	},
}

var latencySQLite = workload{
	name:    "sqlite-latency",
	needs:   onSQLite | consuming,
	metrics: []metric{{title: "SQLite dispatch to handler start, median", unit: milliseconds, ratio: 5}},
	run:     func(t *trial) []float64 { return []float64{quantile(trickle(t, t.scaled(1000)), 0.5)} },
}

// trickle dispatches from one process to an idle worker in another. It returns
// the milliseconds from each call of dispatch to its handler's start.
func trickle(t *trial, count int) []float64 {
	const warmUp, pause = 50, 10 * time.Millisecond
	dsn := t.database()
	producer, worker := t.start(dsn), t.start(dsn)
	worker.consume(handling{Timed: true})
	producer.dispatch(load{Count: warmUp, Pause: pause})
	worker.await(warmUp)
	t.checkpoint(dsn)

	producer.dispatch(load{Count: count, Pause: pause})
	var waits []float64
	for _, wait := range worker.await(warmUp + count).Latencies {
		waits = append(waits, wait.Seconds()*1000)
	}
	producer.awaitEmpty()
	return waits
}
