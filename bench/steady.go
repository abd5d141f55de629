package main

import "time"

var (
	steady              = steadily("steady", "steady at about 5,000/s", false)
	steadyUnderSnapshot = steadily("steady-snapshot", "steady with an old transaction held open", true)
)

// steadyLoad is about a second of dispatching.
var steadyLoad = load{Count: 5000, Callers: 8, Batch: 10, Pause: 15 * time.Millisecond}

var minuteMetrics = []metric{
	{title: "rate", unit: perSecond},
	{title: "median latency", unit: milliseconds},
	{title: "p99 latency", unit: milliseconds},
	{title: "table and indexes", unit: megabytes},
	{title: "worker's memory", unit: megabytes},
}

// steadily dispatches and consumes together for ten minutes, and compares the first with the last.
func steadily(name, title string, snapshot bool) workload {
	w := workload{name: name, needs: onPostgres, only: onlyOurs, long: true}
	for _, m := range minuteMetrics {
		for _, minute := range []string{"first", "last"} {
			w.metrics = append(w.metrics, metric{title: title + ": " + m.title + ", " + minute + " minute", unit: m.unit})
		}
	}
	w.run = func(t *trial) (values []float64) {
		dsn := t.database()
		f := flow{trial: t, dsn: dsn, producer: t.start(dsn), worker: t.start(dsn)}
		if snapshot {
			t.holdSnapshot(dsn)
		}
		f.worker.consume(handling{Timed: true})
		first := f.minute()
		for range 8 {
			f.minute()
		}
		last := f.minute()
		f.worker.await(f.dispatched)
		f.producer.awaitEmpty()
		for i := range minuteMetrics {
			values = append(values, first[i], last[i])
		}
		return values
	}
	return w
}

// A flow is a producer and a worker that run together.
type flow struct {
	trial               *trial
	dsn                 string
	producer, worker    *child
	dispatched, handled int
}

// minute returns a value for each of minuteMetrics. It never waits for the worker, so that falling behind shows.
func (f *flow) minute() []float64 {
	t, start, before := f.trial, time.Now(), f.handled
	var waits []float64
	t.until(0, func() bool {
		f.producer.dispatch(steadyLoad)
		r := f.worker.await(0) // often, so that the latencies do not add to its memory
		f.dispatched, f.handled = f.dispatched+steadyLoad.Count, r.Count
		waits = append(waits, inMilliseconds(r.Latencies...)...)
		return time.Since(start) >= t.scaledTime(time.Minute)
	})
	rate := rateOf(f.handled-before, time.Since(start))
	size := t.number(f.dsn, "SELECT pg_total_relation_size('messenger_messages')")
	return []float64{rate, quantile(waits, 0.5), quantile(waits, 0.99), float64(size) / 1e6, t.memory(f.worker.cmd).now}
}
