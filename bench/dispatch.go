package main

import "fmt"

var bulkLoad = load{Count: 200_000, Batch: 1000}

var (
	dispatchAlone    = dispatching("dispatch", "dispatch, one caller", 1.8, load{Count: 5000})
	dispatchTogether = dispatching("dispatch-64", "dispatch, 64 callers", 10, load{Count: 30_000, Callers: maxCallers})
	dispatchBulk     = dispatching("bulk", "bulk dispatch, 1,000 at a time", 2, bulkLoad)
)

var dispatchInTransactions = workload{
	name:  "dispatch-tx",
	needs: onPostgres,
	only:  onlyOurs,
	metrics: []metric{
		{title: "dispatch, 32 callers in their own transactions", unit: perSecond},
		{title: "the same, against a bare INSERT in each", unit: share, bound: 80},
	},
	run: func(t *trial) []float64 {
		by := func(m mode) float64 { return dispatchRate(t, load{Count: 20_000, Callers: 32, Mode: m}) }
		return withShare(by(bareInsert), by(inTransaction))
	},
}

func dispatching(name, title string, ratio float64, full load) workload {
	return workload{
		name:    name,
		needs:   onPostgres,
		metrics: []metric{{title: title, unit: perSecond, ratio: ratio}},
		run:     func(t *trial) []float64 { return []float64{dispatchRate(t, full)} },
	}
}

func dispatchRate(t *trial, full load) float64 {
	defer t.scope()()
	warmUp, timed := full, full
	warmUp.Count, timed.Count = 1000, t.scaled(full.Count)

	dsn := t.database()
	producer := t.start(dsn)
	producer.dispatch(warmUp) // opens connections and prepares statements
	t.checkpoint(dsn)
	elapsed := producer.dispatch(timed)
	producer.expectPending(warmUp.Count + timed.Count)
	return rateOf(timed.Count, elapsed)
}

var dispatchFile = workload{
	name:  "dispatch-file",
	needs: onPostgres,
	only:  onlyOurs,
	long:  true,
	metrics: append([]metric{
		{title: "dispatch --file, a million lines", unit: perSecond},
		{title: "the same, against our bulk dispatch", unit: share, bound: 80},
	}, flatMemory...),
	run: func(t *trial) []float64 {
		bulk, count := dispatchRate(t, bulkLoad), t.scaled(1_000_000)
		small, large := dispatchLines(t, t.scaled(100_000)), dispatchLines(t, count)
		return append(withShare(bulk, rateOf(count, large.elapsed)), large.peak, large.peak/small.peak)
	},
}

func dispatchLines(t *trial, count int) cost {
	defer t.scope()()
	i := t.install("")
	i.write("messages.jsonl", fmt.Sprintf(`{"type":%q,"body":%s}`+"\n", messageType, sampleBody), count)
	c := i.run("dispatch", "--file", "messages.jsonl")
	t.expectNumber(i.dsn, countMessages, count)
	return c
}
