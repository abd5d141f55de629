package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"time"
)

const pythonNoOp = `import json, os, sys

for line in sys.stdin:
    os.write(3, json.dumps({"id": json.loads(line)["id"], "status": "done"}).encode() + b"\n")
`

var pipeHandler = workload{
	name:    "pipe",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: []metric{{title: "pipe to a Python no-op, concurrency 4", unit: perSecond, bound: 10_000}},
	run: func(t *trial) []float64 {
		i := t.install("handlers: {bench: {pipe: [python3, noop.py]}}")
		i.write("noop.py", pythonNoOp, 1)
		return []float64{i.drainRate(t.scaled(50_000), 4)}
	},
}

var httpHandler = workload{
	name:    "http",
	needs:   onPostgres,
	only:    onlyOurs,
	metrics: []metric{{title: "http to a local no-op, concurrency 16", unit: perSecond, bound: 5000}},
	run: func(t *trial) []float64 {
		e, count := t.startEndpoint(), t.scaled(30_000)
		rate := t.install(e.handler()).drainRate(count, 16)
		e.expect(count)
		return []float64{rate}
	},
}

// drainRate times a whole worker process, its start and exit included.
func (i installation) drainRate(count, concurrency int) float64 {
	i.trial.insertWaiting(i.dsn, count)
	c := i.run("consume", "--stop-when-empty", "--concurrency", strconv.Itoa(concurrency))
	i.trial.expectNumber(i.dsn, countMessages, 0)
	return rateOf(count, c.elapsed)
}

// An endpoint accepts every request, and notes when it came.
type endpoint struct {
	trial *trial
	url   string

	mu       sync.Mutex
	arrivals []time.Time
}

func (t *trial) startEndpoint() *endpoint {
	e := &endpoint{trial: t}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.arrivals = append(e.arrivals, time.Now())
		}
	}))
	t.onEnd(func() error {
		server.Close()
		return nil
	})
	e.url = server.URL
	return e
}

// handler is the setting that has every message posted here, signed.
func (e *endpoint) handler() string {
	return fmt.Sprintf("handlers: {bench: {http: {url: %q, secret: whsec_%s}}}\n", e.url, randomText(32))
}

// expect fails the trial unless exactly count requests have come, and returns their times.
func (e *endpoint) expect(count int) []time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.trial.require(len(e.arrivals) == count, "%d requests came for %d messages", len(e.arrivals), count)
	return slices.Clone(e.arrivals)
}
