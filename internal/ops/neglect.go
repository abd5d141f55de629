package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/messenger/messenger/transport/sqlqueue"
)

// starvedAfter is how long a transport waits behind busier ones before that is news.
const starvedAfter = 30 * time.Second

// A Neglect is why no worker takes a transport's messages.
type Neglect struct {
	Kind NeglectKind `json:"kind"`
	// Behind names the transports that starve it.
	Behind []string `json:"behind,omitempty"`
	// Note says it in a sentence, with the next step.
	Note string `json:"note"`
}

// NeglectKind says what a [Neglect] is about.
type NeglectKind string

// The kinds of neglect.
const (
	Unconsumed NeglectKind = "unconsumed" // no worker consumes it
	Starved    NeglectKind = "starved"    // each worker that does is kept busy by an earlier transport
)

// Neglected returns the transports that have a [Neglect].
func (s Stats) Neglected() TransportList {
	return slices.DeleteFunc(slices.Clone(s.Transports), func(t *TransportStats) bool { return t.Neglect == nil })
}

// WithoutWorkers returns those of the named transports that no worker consumes.
// It leaves out those of other stores, whose consumers may be another program's.
func (o *Ops) WithoutWorkers(ctx context.Context, names []string) (unconsumed []string, err error) {
	readWorkers := sync.OnceValues(func() ([]sqlqueue.Worker, error) { return o.store.Workers(ctx) })
	for _, name := range names {
		if t, ok := o.bus.Transport(name); ok && o.inDatabase(t) {
			workers, err := readWorkers()
			if err != nil {
				return nil, err
			}
			if len(consumersOf(t.Queue, workers)) == 0 {
				unconsumed = append(unconsumed, name)
			}
		}
	}
	return unconsumed, nil
}

func consumersOf(queue string, workers []sqlqueue.Worker) []sqlqueue.Worker {
	return slices.DeleteFunc(slices.Clone(workers), func(w sqlqueue.Worker) bool { return w.Silent || !slices.Contains(w.Queues, queue) })
}

func consumersElsewhere(name string, workers []sqlqueue.Worker) []sqlqueue.Worker {
	return slices.DeleteFunc(slices.Clone(workers), func(w sqlqueue.Worker) bool { return w.Silent || !slices.Contains(w.Elsewhere, name) })
}

// neglectOf judges one of the database's transports, and returns nil if all is well.
func neglectOf(t *TransportStats, all TransportList, workers []sqlqueue.Worker) *Neglect {
	consumers := consumersOf(t.queue, workers)
	switch {
	case t.Failure || t.Paused || t.Running > 0 || t.Count+t.Delayed+t.Blocked == 0:
		return nil
	case len(consumers) == 0 && t.Unconfigured:
		return &Neglect{Kind: Unconsumed, Note: fmt.Sprintf(
			"%s has messages, but is not in the config and no worker consumes it; add it under transports, or correct its producer's queue_name", t.Name)}
	case len(consumers) == 0:
		return &Neglect{Kind: Unconsumed, Note: fmt.Sprintf(
			"%s has messages, but no worker consumes it; start a pool that lists it, or run `worker consume %s`", t.Name, t.Name)}
	case t.Count == 0 || t.Oldest.Duration() < starvedAfter:
		return nil
	}

	var behind []string
	for _, w := range consumers {
		busy := firstBusy(w.Queues[:slices.Index(w.Queues, t.queue)], all)
		if busy == nil || w.Weighted {
			return nil
		}
		if !slices.Contains(behind, busy.Name) {
			behind = append(behind, busy.Name)
		}
	}
	return &Neglect{Kind: Starved, Behind: behind, Note: fmt.Sprintf(
		"%s is starved: its workers are kept busy by %s; give it a pool of its own, or share by weight as in %s:3 %s:1",
		t.Name, strings.Join(behind, " and "), behind[0], t.Name)}
}

// firstBusy returns the first of the queues that is being worked on and has more to give.
func firstBusy(queues []string, all TransportList) *TransportStats {
	for _, queue := range queues {
		for _, t := range all {
			if t.queue == queue && !t.Paused && t.Count > 0 && t.Running > 0 {
				return t
			}
		}
	}
	return nil
}
