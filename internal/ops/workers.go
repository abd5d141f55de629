package ops

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/messenger/messenger/transport/sqlqueue"
)

// A Fleet is the processes of all hosts, by host, pool and pid.
type Fleet struct {
	Workers     []Worker     `json:"workers"`
	Supervisors []Supervisor `json:"supervisors"`
}

// A Process is a worker or a supervisor, as it last reported.
type Process struct {
	Host      string    `json:"host"`
	PID       int       `json:"pid"`
	Version   string    `json:"version"`
	Memory    int64     `json:"memory_bytes"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
	Stopping  bool      `json:"stopping"`
	// Silent says that it has not renewed its lease: it is dead, frozen or cut off.
	Silent bool `json:"silent"`
}

// A Worker is a process that handles messages.
type Worker struct {
	Process
	Pool       string   `json:"pool"`
	Handled    int64    `json:"handled"`
	Transports []string `json:"transports"` // the database's in priority order, then the others
	// Holding counts its messages, the prefetched ones too. Running has the
	// first hundred, those held longest first.
	Holding int       `json:"holding"`
	Running []Running `json:"running"`
}

// Running is a message that a worker holds.
type Running struct {
	ID        int64   `json:"id"`
	Transport string  `json:"transport"`
	Type      string  `json:"type"`
	Key       string  `json:"key,omitempty"`
	For       Seconds `json:"seconds"`
}

// A Supervisor is a process that keeps pools of workers alive.
type Supervisor struct {
	Process
	// Detail is its own account of its pools.
	Detail json.RawMessage `json:"detail,omitempty"`
}

// Workers lists the workers, with what each is running, and the supervisors.
func (o *Ops) Workers(ctx context.Context) (Fleet, error) {
	fleet := Fleet{Workers: []Worker{}, Supervisors: []Supervisor{}}
	workers, err := o.store.Workers(ctx)
	if err != nil {
		return fleet, err
	}
	held, err := o.heldBy(ctx, workers)
	if err != nil {
		return fleet, err
	}
	for _, w := range workers {
		if w.Supervisor {
			fleet.Supervisors = append(fleet.Supervisors, supervisorOf(w))
		} else {
			fleet.Workers = append(fleet.Workers, o.workerOf(w, held[w.ID]))
		}
	}
	return fleet, nil
}

func (o *Ops) heldBy(ctx context.Context, workers []sqlqueue.Worker) (map[int64][]sqlqueue.Summary, error) {
	var queues []string
	for _, w := range workers {
		queues = append(queues, w.Queues...)
	}
	slices.Sort(queues)
	held := map[int64][]sqlqueue.Summary{}
	for _, queue := range slices.Compact(queues) {
		running, err := o.store.List(ctx, sqlqueue.Listing{Queue: queue, State: sqlqueue.Running, Max: math.MaxInt32})
		if err != nil {
			return nil, err
		}
		for _, m := range running {
			held[m.Worker] = append(held[m.Worker], m)
		}
	}
	return held, nil
}

func (o *Ops) workerOf(w sqlqueue.Worker, held []sqlqueue.Summary) Worker {
	const mostListed = 100
	slices.SortStableFunc(held, func(a, b sqlqueue.Summary) int { return a.At.Compare(b.At) })
	running := []Running{}
	for _, m := range held[:min(len(held), mostListed)] {
		running = append(running, Running{ID: m.ID, Transport: o.nameOf(m.Queue), Type: m.Type, Key: m.Key, For: secondsOf(time.Since(m.At))})
	}
	transports := append(o.namesOf(w.Queues), w.Elsewhere...)
	return Worker{Process: processOf(w), Pool: w.Pool, Handled: w.Handled, Transports: transports, Holding: len(held), Running: running}
}

func supervisorOf(w sqlqueue.Worker) Supervisor {
	s := Supervisor{Process: processOf(w)}
	if detail := json.RawMessage(w.Detail); json.Valid(detail) {
		s.Detail = detail
	}
	return s
}

func processOf(w sqlqueue.Worker) Process {
	return Process{
		Host: w.Host, PID: w.PID, Version: w.Version, Memory: w.Memory,
		StartedAt: utc(w.StartedAt), SeenAt: utc(w.RenewedAt), Stopping: w.Stopping, Silent: w.Silent,
	}
}

// utc also gives up a time that JSON cannot write, as plain SQL may have stored.
func utc(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

// A Stop is a request to stop, and whom it reached.
type Stop struct {
	Reached int `json:"reached"`
	Hosts   int `json:"hosts"`
	// Silent counts the other workers, which will stop if they come back.
	Silent int `json:"silent"`

	store *sqlqueue.Store
	asked []sqlqueue.Worker
}

// StopWorkers asks the workers of a pool, or with no pool all workers, to
// finish what they are running and exit.
func (o *Ops) StopWorkers(ctx context.Context, pool string) (Stop, error) {
	asked, err := o.store.StopWorkers(ctx, pool)
	stop := Stop{store: o.store, asked: slices.DeleteFunc(asked, func(w sqlqueue.Worker) bool { return w.Supervisor })}
	hosts := map[string]bool{}
	for _, w := range stop.asked {
		if w.Silent {
			stop.Silent++
		} else {
			stop.Reached, hosts[w.Host] = stop.Reached+1, true
		}
	}
	stop.Hosts = len(hosts)
	return stop, err
}

// Wait returns once each of the workers has left, or its lease has run out.
func (s Stop) Wait(ctx context.Context) error { return s.store.AwaitWorkers(ctx, s.asked) }
