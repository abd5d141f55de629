package ops

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/messenger/messenger/transport"
)

// brokerTimeout bounds how long another store that is down holds up the
// database's counts. The database has deadlines of its own.
const brokerTimeout = 10 * time.Second

// Stats is the state of every transport.
type Stats struct {
	Transports TransportList `json:"transports"`
}

// A TransportList is in the config's order. In JSON it is an object, by name.
type TransportList []*TransportStats

// TransportStats is the state of one transport.
type TransportStats struct {
	Name    string  `json:"-"`
	Count   int64   `json:"count"` // can be claimed now
	Delayed int64   `json:"delayed"`
	Running int64   `json:"running"`
	Blocked int64   `json:"blocked"`
	Oldest  Seconds `json:"oldest_seconds"`

	Paused bool `json:"paused"`
	// Workers is how many consume it. Outside the database other software may
	// consume too, so there it is nil unless some of ours do.
	Workers *int `json:"workers"`

	Failure      bool     `json:"failure_transport,omitempty"`
	Unconfigured bool     `json:"unconfigured,omitempty"` // a queue name that the config lacks
	Neglect      *Neglect `json:"neglect,omitempty"`
	// Error says why its store could not be asked. The numbers then mean nothing.
	Error string `json:"error,omitempty"`

	store transport.Store
	queue string
}

// Stats counts the messages of every transport that has a store. The error
// names the stores that could not be asked; the others' counts are still good.
func (o *Ops) Stats(ctx context.Context) (Stats, error) {
	var stats Stats
	for _, t := range o.bus.Transports() {
		if t.Store != nil {
			stats.Transports = append(stats.Transports, &TransportStats{Name: t.Name, Failure: o.IsFailure(t), store: t.Store, queue: t.Queue})
		}
	}
	brief, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()

	var (
		asking sync.WaitGroup
		stores = stats.Transports.byStore(o.store)
		errs   = make([]error, len(stores))
	)
	for i, transports := range stores[1:] {
		asking.Go(func() { errs[i+1] = transports.count(brief) })
	}
	unconfigured, err := o.countDatabase(ctx, stores[0], slices.Concat(stores[1:]...))
	errs[0] = err
	asking.Wait()

	for i, transports := range stores {
		transports.fail(errs[i])
	}
	stats.Transports = append(stats.Transports, unconfigured...)
	// A store that is for other software alone is not at fault.
	return stats, errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, errors.ErrUnsupported) })...)
}

// countDatabase counts the configured transports, and returns the queues that the config lacks.
// Of the transports elsewhere, it counts the workers.
func (o *Ops) countDatabase(ctx context.Context, configured, elsewhere TransportList) (unconfigured TransportList, err error) {
	inUse, paused, err := o.store.Queues(ctx)
	if err != nil {
		return nil, err
	}
	workers, err := o.store.Workers(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range elsewhere {
		if n := len(consumersElsewhere(t.Name, workers)); n > 0 {
			t.Workers = &n
		}
	}
	for _, queue := range o.queues(inUse, paused) {
		if o.transportOf(queue) == nil {
			unconfigured = append(unconfigured, &TransportStats{Name: o.nameOf(queue), Unconfigured: true, store: o.store, queue: queue})
		}
	}
	all := slices.Concat(configured, unconfigured)
	if err := all.count(ctx); err != nil {
		return nil, err
	}
	for _, t := range all {
		t.Paused, t.Workers = slices.Contains(paused, t.queue), new(len(consumersOf(t.queue, workers)))
	}
	for _, t := range all {
		t.Neglect = neglectOf(t, all, workers)
	}
	return unconfigured, nil
}

// byStore groups the transports. The first group is always that of first.
func (l TransportList) byStore(first transport.Store) []TransportList {
	stores, groups := []transport.Store{first}, []TransportList{nil}
	for _, t := range l {
		i := slices.Index(stores, t.store)
		if i < 0 {
			i, stores, groups = len(stores), append(stores, t.store), append(groups, nil)
		}
		groups[i] = append(groups[i], t)
	}
	return groups
}

// count takes transports of one store.
func (l TransportList) count(ctx context.Context) error {
	if len(l) == 0 {
		return nil
	}
	var queues []string
	for _, t := range l {
		queues = append(queues, t.queue)
	}
	depths, err := l[0].store.Depth(ctx, queues)
	if err != nil {
		return err
	}
	for i, d := range depths {
		t := l[i]
		t.Count, t.Delayed, t.Running, t.Blocked, t.Oldest = d.Due, d.Delayed, d.Running, d.Blocked, secondsOf(d.Oldest)
	}
	return nil
}

func (l TransportList) fail(err error) {
	for _, t := range l {
		if err != nil {
			t.Error = err.Error()
		}
	}
}

// Named returns nil if there is no such transport.
func (l TransportList) Named(name string) *TransportStats {
	if i := slices.IndexFunc(l, func(t *TransportStats) bool { return t.Name == name }); i >= 0 {
		return l[i]
	}
	return nil
}

// MarshalJSON keeps the order, as a map would not. A transport that could not be
// counted has only its error, so that nothing takes it for empty.
func (l TransportList) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(l))
	for i, t := range l {
		var value any = t
		if t.Error != "" {
			value = map[string]string{"error": t.Error}
		}
		member, err := json.Marshal(map[string]any{t.Name: value})
		if err != nil {
			return nil, err
		}
		members[i] = member[1 : len(member)-1]
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}
