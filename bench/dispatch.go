package main

var (
	dispatchAlone    = dispatching("dispatch", "dispatch, one caller", 1.8, load{Count: 10_000})
	dispatchTogether = dispatching("dispatch-64", "dispatch, 64 callers", 10, load{Count: 50_000, Callers: maxCallers})
	dispatchBulk     = dispatching("bulk", "bulk dispatch, 1,000 at a time", 2, load{Count: 200_000, Batch: 1000})
)

func dispatching(name, title string, ratio float64, full load) workload {
	return workload{
		name:    name,
		needs:   onPostgres,
		metrics: []metric{{title: title, unit: perSecond, ratio: ratio}},
		run: func(t *trial) []float64 {
			warmUp, timed := full, full
			warmUp.Count, timed.Count = 1000, t.scaled(full.Count)

			dsn := t.database()
			producer := t.start(dsn)
			producer.dispatch(warmUp) // opens connections and prepares statements
			t.checkpoint(dsn)
			elapsed := producer.dispatch(timed)
			producer.expectPending(warmUp.Count + timed.Count)
			return []float64{float64(timed.Count) / elapsed.Seconds()}
		},
	}
}
