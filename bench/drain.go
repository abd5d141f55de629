package main

import "time"

var drain = workload{
	name:  "drain",
	needs: onPostgres | consuming,
	metrics: []metric{
		{title: "PostgreSQL drain, no-ops", unit: perSecond, ratio: 2.5},
		{title: "memory while draining", unit: megabytes, bound: 40},
	},
	run: func(t *trial) []float64 {
		rate, memory := fill(t, load{Count: t.scaled(200_000)}).drain(handling{})
		return []float64{rate, memory}
	},
}

// Fault 33: an old snapshot keeps deleted rows in the table, and must not slow the drain.
var drainUnderSnapshot = workload{
	name:    "snapshot",
	needs:   onPostgres | consuming,
	metrics: []metric{{title: "drain, an old transaction held open", unit: perSecond, ratio: 3}},
	run: func(t *trial) []float64 {
		b := fill(t, load{Count: t.scaled(200_000)})
		t.holdSnapshot(b.dsn)
		return b.rate(handling{})
	},
}

var drainKeyed = workload{
	name:    "keyed",
	needs:   onPostgres | consuming | keys,
	metrics: []metric{{title: "drain over 1,000 keys", unit: perSecond, ratio: 2}},
	run: func(t *trial) []float64 {
		return fill(t, load{Count: t.scaled(50_000), Keys: 1000}).rate(handling{})
	},
}

var drainSlow = workload{
	name:    "slow",
	needs:   onPostgres | consuming,
	metrics: []metric{{title: "10 ms handlers, concurrency 100", unit: perSecond, ratio: 1, bound: 9000}},
	run: func(t *trial) []float64 {
		return fill(t, load{Count: t.scaled(50_000)}).rate(handling{Concurrency: 100, Sleep: 10 * time.Millisecond})
	},
}

var drainSQLite = workload{
	name:    "sqlite-drain",
	needs:   onSQLite | consuming,
	metrics: []metric{{title: "SQLite drain, no-ops", unit: perSecond, ratio: 30}},
	run:     func(t *trial) []float64 { return fill(t, load{Count: t.scaled(200_000)}).rate(handling{}) },
}

// A backlog is a new database full of messages.
type backlog struct {
	trial    *trial
	dsn      string
	count    int
	producer *child
}

func fill(t *trial, l load) backlog {
	dsn := t.database()
	producer := t.start(dsn)
	if l.Batch == 0 {
		l.Batch = 1000
	}
	producer.dispatch(l)
	producer.expectPending(l.Count)
	if t.workload.needs&onPostgres != 0 {
		t.execute(dsn, "ANALYZE") // or autovacuum would, for some runs and not for others
	}
	return backlog{trial: t, dsn: dsn, count: l.Count, producer: producer}
}

// drain times a new process from its worker's start until the store is empty.
func (b backlog) drain(h handling) (perSecond, peakMegabytes float64) {
	worker := b.trial.start(b.dsn)
	b.trial.checkpoint(b.dsn)
	start := time.Now()
	worker.consume(h)
	worker.await(b.count)
	elapsed := b.producer.awaitEmpty().Sub(start)
	return float64(b.count) / elapsed.Seconds(), worker.peakMegabytes()
}

// rate is drain for a workload whose one metric is the rate.
func (b backlog) rate(h handling) []float64 {
	perSecond, _ := b.drain(h)
	return []float64{perSecond}
}
