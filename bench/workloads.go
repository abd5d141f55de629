package main

import (
	"slices"
	"time"
)

var workloads = []workload{
	drain, drainUnderSnapshot, drainKeyed, keyedAgainstPlain, drainSlow, drainKept, drainFailing,
	dispatchAlone, dispatchTogether, dispatchBulk, dispatchInTransactions,
	latency, latencyAfterCommit, lateness,
	drainSQLite, latencySQLite, drainSymfony, drainRabbitMQ, drainRedis,
	redrive, pipeHandler, httpHandler, recycle, idle, idle.withSQLite(),

	deepBacklog, bodiesOf10KB, bodiesOf1MB, manyProcesses, manyTransports, steady, steadyUnderSnapshot,
	drain.farAway(), drainKeyed.farAway(), drainSlow.farAway(),
	dispatchAlone.farAway(), dispatchTogether.farAway(), latency.farAway(),
	commands, commands.withSQLite(), dispatchFile,
	dispatchOverHTTP, pages, drainWatched,
}

// withSQLite is the same workload on the other database.
func (w workload) withSQLite() workload {
	w = w.renamed("sqlite-", "SQLite: ")
	w.needs = w.needs&^onPostgres | onSQLite
	return w
}

// farAway is the same workload through a delaying proxy, where its targets do not apply.
func (w workload) farAway() workload {
	w = w.renamed("far-", "2 ms away: ")
	w.long, w.roundTrip = true, 2*time.Millisecond
	for i := range w.metrics {
		w.metrics[i].ratio, w.metrics[i].bound = 0, 0
	}
	return w
}

func (w workload) renamed(namePrefix, titlePrefix string) workload {
	w.name, w.metrics = namePrefix+w.name, slices.Clone(w.metrics)
	for i := range w.metrics {
		w.metrics[i].title = titlePrefix + w.metrics[i].title
	}
	return w
}
