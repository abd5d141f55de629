package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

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
	l.Batch = cmp.Or(l.Batch, 1000)
	producer.dispatch(l)
	producer.expectPending(l.Count)
	t.analyze(dsn)
	return backlog{trial: t, dsn: dsn, count: l.Count, producer: producer}
}

// drain times a new process from its worker's start until the store is empty.
func (b backlog) drain(h handling) (perSecond float64, worker *child) {
	worker = b.trial.start(b.dsn)
	b.trial.checkpoint(b.dsn)
	start := time.Now()
	worker.consume(h)
	worker.await(b.count)
	return rateOf(b.count, b.producer.awaitEmpty().Sub(start)), worker
}

// rate is drain for a workload whose one metric is the rate.
func (b backlog) rate(h handling) []float64 {
	perSecond, _ := b.drain(h)
	return []float64{perSecond}
}

func rateOf(count int, elapsed time.Duration) float64 { return float64(count) / elapsed.Seconds() }

// sampleBody is a message of 100 bytes, for those that no contender dispatches.
var sampleBody = fmt.Sprintf(`{"sent":%d,"n":%d,"text":%q}`, time.Now().UnixMicro(), firstNumber, randomText(100-messageOverhead))

// insertWaiting fills our table by plain SQL, which is much the quickest way.
func (t *trial) insertWaiting(dsn string, count int) {
	t.insertRows(dsn, count, "queue_name", fmt.Sprintf("'%s'", firstTransport))
}

// insertDead adds dead letters that have used up the default retries.
func (t *trial) insertDead(dsn string, count int) {
	const attempts, cause = 13, "the payment processor refused the refund"
	history := strings.Repeat(fmt.Sprintf(`{"at":"2026-01-01T00:00:00Z","host":"bench","error":%q}`+"\n", cause), attempts)
	t.insertRows(dsn, count, "queue_name, origin, failures, last_error, history",
		fmt.Sprintf("'failed', '%s', %d, '%s', '%s'", firstTransport, attempts, cause, history))
}

func (t *trial) insertRows(dsn string, count int, columns, values string) {
	t.execute(dsn, fmt.Sprintf(`
		WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %d)
		INSERT INTO messenger_messages (type, body, %s) SELECT '%s', '%s', %s FROM numbers`,
		count, columns, messageType, sampleBody, values))
	t.analyze(dsn)
	t.checkpoint(dsn)
}
