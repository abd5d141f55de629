package dashboard

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/messenger/messenger/internal/ops"
)

// mostUnconfigured bounds the labels that producers can add by inserting into new queue names.
const mostUnconfigured = 20

func (d *Dashboard) healthz(w http.ResponseWriter, r *http.Request) error {
	switch healthy, err := d.snapshot.healthy.fresh(r.Context()); {
	case err != nil: // its text would name the database to anyone
		http.Error(w, "the database cannot be read", http.StatusServiceUnavailable)
	case !healthy:
		http.Error(w, "no worker has reached the database lately", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n")
	}
	return nil
}

// metrics leaves out what it cannot read: a zero would be a false gauge, or a counter that went down.
func (d *Dashboard) metrics(w http.ResponseWriter, r *http.Request) error {
	s := d.snapshot
	start(s.stats, s.totals, s.fleet)
	var e exposition
	stats, _ := s.stats.fresh(r.Context()) // each transport carries the error of its store
	e.transports(stats.Transports)
	totals, totalsErr := s.totals.fresh(r.Context())
	if totalsErr == nil {
		e.totals(totals)
	}
	fleet, fleetErr := s.fleet.fresh(r.Context())
	if fleetErr == nil {
		e.pools(hostsOf(fleet))
	}
	e.family("database_up", "gauge", "Whether the database could be read.")
	e.sample("database_up", oneIf(totalsErr == nil && fleetErr == nil))

	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = e.WriteTo(w)
	return nil
}

// An exposition is Prometheus's text format. Its client library would add about
// 3 MB and several milliseconds to every worker's start, for these few lines.
type exposition struct{ bytes.Buffer }

func (e *exposition) transports(transports ops.TransportList) {
	var live, failure ops.TransportList
	unconfigured := 0
	e.family("transport_up", "gauge", "Whether the transport's store could be read.")
	for _, t := range transports {
		if t.Unconfigured {
			if unconfigured++; unconfigured > mostUnconfigured {
				continue
			}
		}
		e.sample("transport_up", oneIf(t.Error == ""), "transport", t.Name)
		if t.Error == "" && t.Failure {
			failure = append(failure, t)
		} else if t.Error == "" {
			live = append(live, t)
		}
	}

	e.family("messages", "gauge", "Messages in the transport, by state.")
	for _, t := range live {
		e.sample("messages", float64(t.Count), "transport", t.Name, "state", "waiting")
		e.sample("messages", float64(t.Delayed), "transport", t.Name, "state", "delayed")
		e.sample("messages", float64(t.Running), "transport", t.Name, "state", "running")
		e.sample("messages", float64(t.Blocked), "transport", t.Name, "state", "blocked")
	}
	gauge := func(name, help string, of ops.TransportList, value func(*ops.TransportStats) float64) {
		e.family(name, "gauge", help)
		for _, t := range of {
			e.sample(name, value(t), "transport", t.Name)
		}
	}
	gauge("oldest_wait_seconds", "How long the oldest waiting message has been due.", live,
		func(t *ops.TransportStats) float64 { return float64(t.Oldest) })
	gauge("transport_paused", "Whether an operator has paused the transport.", live,
		func(t *ops.TransportStats) float64 { return oneIf(t.Paused) })
	gauge("transport_neglected", "Whether it has messages, and no worker consumes it or busier transports starve it.", live,
		func(t *ops.TransportStats) float64 { return oneIf(t.Neglect != nil) })
	gauge("dead_letters", "Dead letters in the failure transport.", failure,
		func(t *ops.TransportStats) float64 { return float64(sizeOf(t)) })
}

func (e *exposition) totals(totals []ops.TypeCounts) {
	counter := func(name, help string, value func(ops.TypeCounts) float64) {
		e.family(name, "counter", help)
		for _, c := range totals {
			e.sample(name, value(c), "transport", c.Transport, "type", c.Type)
		}
	}
	counter("handled_total", "Messages handled.", func(c ops.TypeCounts) float64 { return float64(c.Handled) })
	counter("failed_total", "Attempts that failed.", func(c ops.TypeCounts) float64 { return float64(c.Failed) })
	counter("dead_total", "Messages that workers made dead letters.", func(c ops.TypeCounts) float64 { return float64(c.Dead) })
	counter("superseded_total", "Messages that a newer one with their key replaced.", func(c ops.TypeCounts) float64 { return float64(c.Superseded) })
	counter("duplicate_total", "Dispatches dropped for their unique key.", func(c ops.TypeCounts) float64 { return float64(c.Duplicate) })
	counter("handler_seconds_total", "Time in handlers, over handled and failed attempts.", func(c ops.TypeCounts) float64 { return c.HandlerSeconds })
	counter("wait_seconds_total", "Time from due to started, over the same attempts.", func(c ops.TypeCounts) float64 { return c.WaitSeconds })
}

func (e *exposition) pools(hosts []*host) {
	gauge := func(name, help string, value func(*pool) float64) {
		e.family(name, "gauge", help)
		for _, h := range hosts {
			for _, p := range h.Pools {
				e.sample(name, value(p), "host", h.Name, "pool", p.Name)
			}
		}
	}
	gauge("workers", "Workers that have renewed their lease.", func(p *pool) float64 { return float64(p.Alive) })
	gauge("worker_memory_bytes", "Memory of those workers together.", func(p *pool) float64 { return float64(p.Memory) })
	gauge("pool_crash_loop", "Whether the pool's workers keep crashing.", func(p *pool) float64 { return oneIf(p.CrashLoop) })
	gauge("pool_restarts", "Workers replaced since the supervisor started.", func(p *pool) float64 { return float64(p.Restarts) })
	gauge("pool_crashes", "Workers crashed since the supervisor started.", func(p *pool) float64 { return float64(p.Crashes) })
}

func (e *exposition) family(name, kind, help string) {
	fmt.Fprintf(e, "# HELP messenger_%[1]s %[3]s\n# TYPE messenger_%[1]s %[2]s\n", name, kind, help)
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// sample takes labels as names and values in turn.
func (e *exposition) sample(name string, value float64, labels ...string) {
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscaper.Replace(strings.ToValidUTF8(labels[i+1], "\uFFFD"))+`"`)
	}
	if len(pairs) > 0 {
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintf(e, "messenger_%s %s\n", name, strconv.FormatFloat(value, 'f', -1, 64))
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
