package main

import "time"

const fullBacklog = 200_000

var drain = workload{
	name:  "drain",
	needs: onPostgres | consuming,
	metrics: []metric{
		{title: "PostgreSQL drain, no-ops", unit: perSecond, ratio: 2.5},
		{title: "the same, against River", unit: perSecond, ratio: 4, rival: riverContender.name},
		{title: "memory while draining", unit: megabytes, bound: 40},
	},
	run: func(t *trial) []float64 {
		rate, worker := fill(t, load{Count: t.scaled(fullBacklog)}).drain(handling{})
		return []float64{rate, rate, worker.peakMegabytes()}
	},
}

// Fault 33: an old snapshot keeps deleted rows in the table, and must not slow the drain.
var drainUnderSnapshot = workload{
	name:    "snapshot",
	needs:   onPostgres | consuming,
	metrics: []metric{{title: "drain, an old transaction held open", unit: perSecond, ratio: 3}},
	run: func(t *trial) []float64 {
		b := fill(t, load{Count: t.scaled(fullBacklog)})
		t.holdSnapshot(b.dsn)
		return b.rate(handling{})
	},
}

var drainKeyed = workload{
	name:    "keyed",
	needs:   onPostgres | consuming | keys,
	metrics: []metric{{title: "drain over 1,000 keys, concurrency 24", unit: perSecond, ratio: 2}},
	run:     func(t *trial) []float64 { return []float64{keyedRate(t)} },
}

var keyedAgainstPlain = workload{
	name:    "keyed-share",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: againstPlain("drain over 1,000 keys, concurrency 24", 100.0/6),
	run:     func(t *trial) []float64 { return withShare(plainRate(t), keyedRate(t)) },
}

var drainSlow = workload{
	name:  "slow",
	needs: onPostgres | consuming,
	metrics: []metric{
		{title: "10 ms handlers, concurrency 100", unit: perSecond, ratio: 1, bound: 9000},
		{title: "the time that each really took", unit: milliseconds},
	},
	run: func(t *trial) []float64 {
		b := fill(t, load{Count: t.scaled(30_000)})
		rate, worker := b.drain(handling{Concurrency: 100, Sleep: 10 * time.Millisecond})
		return append([]float64{rate}, inMilliseconds(worker.await(b.count).Slept/time.Duration(b.count))...)
	},
}

var drainKept = workload{
	name:    "keep-handled",
	needs:   onPostgres | consuming,
	only:    oursAndRiver, // which always keeps its completed jobs
	metrics: []metric{{title: "drain with keep_handled", unit: perSecond, ratio: 2}},
	run: func(t *trial) []float64 {
		t.variation.KeepHandled = true
		b := fill(t, load{Count: t.scaled(fullBacklog)})
		rate := b.rate(handling{})
		if t.contender.role == ours {
			t.expectNumber(b.dsn, "SELECT count(*) FROM messenger_handled", b.count)
		}
		return rate
	},
}

// The retries wait their default second, which outweighs the work at a small -scale.
var drainFailing = workload{
	name:    "fail-once",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: againstPlain("drain, every message fails once", 100.0/3),
	run: func(t *trial) []float64 {
		plain := plainRate(t)
		t.variation.FailOnce = true
		return withShare(plain, plainRate(t))
	},
}

var drainSQLite = workload{
	name:  "sqlite-drain",
	needs: onSQLite | consuming,
	metrics: []metric{
		{title: "SQLite drain, no-ops (peers get a tenth as many)", unit: perSecond, ratio: 30},
		{title: "the same, against River", unit: perSecond, ratio: 20, rival: riverContender.name},
	},
	run: func(t *trial) []float64 {
		count := fullBacklog
		if t.contender.role == peer {
			count /= 10
		}
		rate, _ := fill(t, load{Count: t.scaled(count)}).drain(handling{})
		return []float64{rate, rate}
	},
}

func plainRate(t *trial) float64 {
	defer t.scope()()
	rate, _ := fill(t, load{Count: t.scaled(fullBacklog)}).drain(handling{})
	return rate
}

// keyedRate runs many handlers at once, without which no overlap could show. A
// batch holds one message of each key, as Graphile Worker orders no two within one.
func keyedRate(t *trial) float64 {
	defer t.scope()()
	const keys = 1000
	rate, _ := fill(t, load{Count: t.scaled(50_000), Keys: keys, Batch: keys}).drain(handling{Concurrency: 24, Keys: keys})
	return rate
}

// againstPlain describes what withShare returns.
func againstPlain(title string, leastShare float64) []metric {
	return []metric{{title: title, unit: perSecond}, {title: "the same, against our plain drain", unit: share, bound: leastShare}}
}

func withShare(baseline, rate float64) []float64 { return []float64{rate, 100 * rate / baseline} }
