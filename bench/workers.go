package main

import (
	"fmt"
	"time"
)

var recycle = workload{
	name:    "recycle",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: []metric{{title: "a worker's last message to its replacement's first, median", unit: milliseconds, bound: 100}},
	run: func(t *trial) []float64 {
		const limit = 200
		e, count := t.startEndpoint(), limit*(1+t.scaled(20))
		i := t.install(e.handler() + fmt.Sprintf("pools: {main: {consume: [%s], processes: 1, limit: %d}}", firstTransport, limit))
		t.insertWaiting(i.dsn, count)
		i.start("supervise")
		t.until(100*time.Millisecond, func() bool { return t.number(i.dsn, countMessages) == 0 })

		var gaps []time.Duration
		arrivals := e.expect(count)
		for first := limit; first < len(arrivals); first += limit {
			gaps = append(gaps, arrivals[first].Sub(arrivals[first-1]))
		}
		return []float64{quantile(inMilliseconds(gaps...), 0.5)}
	},
}

var idle = workload{
	name:  "idle",
	needs: onPostgres,
	only:  onlyOurs,
	metrics: []metric{
		{title: "an idle worker's memory", unit: megabytes, bound: 30},
		{title: "an idle worker's CPU", unit: ofACore, bound: 1},
	},
	run: func(t *trial) []float64 {
		i := t.install(`handlers: {bench: {exec: ["true"]}}`)
		t.insertWaiting(i.dsn, 1) // once that is done, the worker is past its start
		worker := i.start("consume")
		t.until(100*time.Millisecond, func() bool { return t.number(i.dsn, countMessages) == 0 })

		start, before := time.Now(), t.cpuTime(worker)
		t.sleep(t.scaledTime(10 * time.Second))
		used := t.cpuTime(worker) - before
		return []float64{t.memory(worker).now, 100 * used.Seconds() / time.Since(start).Seconds()}
	},
}
