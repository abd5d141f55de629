package main

import (
	"fmt"
	"time"
)

var deepBacklog = workload{
	name:  "ten-million",
	needs: onPostgres,
	only:  onlyOurs,
	long:  true,
	metrics: []metric{
		{title: "the first 100,000 of 10 million waiting", unit: perSecond},
		{title: "the same, against 100,000 waiting", unit: share},
	},
	run: func(t *trial) []float64 {
		count := t.scaled(100_000)
		return withShare(rateOfFirst(t, count, count), rateOfFirst(t, count, t.scaled(10_000_000)))
	},
}

// rateOfFirst times a worker that stops after count messages out of waiting.
func rateOfFirst(t *trial, count, waiting int) float64 {
	defer t.scope()()
	t.variation.Limit = count
	dsn := t.database()
	worker := t.start(dsn)
	t.insertWaiting(dsn, waiting)

	start := time.Now()
	worker.consume(handling{})
	worker.await(count)
	end := t.until(2*time.Millisecond, func() bool { return t.number(dsn, fmt.Sprintf("%s WHERE id <= %d", countMessages, count)) == 0 })
	worker.expectPending(waiting - count)
	return rateOf(count, end.Sub(start))
}

var (
	bodiesOf10KB = largeBodies("10kb", "10 KB", load{Count: 20_000, Bytes: 10_000, Batch: 100})
	bodiesOf1MB  = largeBodies("1mb", "1 MB", load{Count: 500, Bytes: 1_000_000, Batch: 10})
)

func largeBodies(name, size string, full load) workload {
	return workload{
		name:    "bodies-" + name,
		needs:   onPostgres | consuming,
		long:    true,
		metrics: []metric{{title: "drain, bodies of " + size, unit: perSecond}, {title: "its peak memory", unit: megabytes}},
		run: func(t *trial) []float64 {
			l := full
			l.Count = t.scaled(full.Count)
			rate, worker := fill(t, l).drain(handling{})
			return []float64{rate, worker.peakMegabytes()}
		},
	}
}

var manyProcesses = workload{
	name:  "processes",
	needs: onPostgres,
	only:  onlyOurs,
	long:  true,
	metrics: []metric{
		{title: "drain by 1 process", unit: perSecond},
		{title: "drain by 2 processes", unit: perSecond},
		{title: "drain by 4 processes", unit: perSecond},
		{title: "drain by 16 processes", unit: perSecond},
	},
	run: func(t *trial) (rates []float64) {
		for _, processes := range []int{1, 2, 4, 16} {
			rates = append(rates, sharedRate(t, processes))
		}
		return rates
	},
}

func sharedRate(t *trial, processes int) float64 {
	defer t.scope()()
	b := fill(t, load{Count: t.scaled(fullBacklog)})
	workers := make([]*child, processes)
	for i := range workers {
		workers[i] = t.start(b.dsn)
	}
	handled := func() (sum int) {
		for _, w := range workers {
			sum += w.await(0).Count
		}
		return sum
	}
	t.checkpoint(b.dsn)

	start := time.Now()
	for _, w := range workers {
		w.consume(handling{})
	}
	t.until(20*time.Millisecond, func() bool { return handled() >= b.count })
	elapsed := b.producer.awaitEmpty().Sub(start)
	t.require(handled() == b.count, "some of the %d messages were handled twice", b.count)
	return rateOf(b.count, elapsed)
}

var manyTransports = workload{
	name:  "transports",
	needs: onPostgres,
	only:  onlyOurs,
	long:  true,
	metrics: append(againstPlain("drain of 20 transports by one worker", 0),
		metric{title: "dispatch to handler start with 20 transports, median", unit: milliseconds}),
	run: func(t *trial) []float64 {
		plain := plainRate(t)
		t.variation.Transports = 20
		return append(withShare(plain, plainRate(t)), quantile(trickle(t, load{Count: 200}), 0.5))
	},
}
