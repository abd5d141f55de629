// Package ops is what operators do: one implementation for the commands, the
// JSON API and the pages. It speaks of transports, where the store speaks of
// queues. Its results are ready for JSON, and hold no snapshot of the database.
package ops

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Ops acts on one system. It is safe for concurrent use.
type Ops struct {
	bus   *messenger.Bus
	store *sqlqueue.Store
}

// New takes the store that holds the workers, which is the config's database.
func New(bus *messenger.Bus, store *sqlqueue.Store) *Ops { return &Ops{bus: bus, store: store} }

// A RequestError is a request that cannot be met as it is, through no fault of a store.
type RequestError struct {
	// NotFound says that it names a transport or message that does not exist.
	NotFound bool
	text     string
}

func (e *RequestError) Error() string { return e.text }

func refuse(format string, args ...any) error {
	return &RequestError{text: fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) error {
	return &RequestError{NotFound: true, text: fmt.Sprintf(format, args...)}
}

// ParseID reads a message's id.
func ParseID(text string) (int64, error) {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, refuse("%.60q is not a message's id; give a number, as `worker show` and `worker failed show` list them", text)
	}
	return id, nil
}

// listIDs names the first few ids.
func listIDs(ids []int64) string {
	const most = 10
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, strconv.FormatInt(id, 10))
	}
	if len(ids) > most {
		names = append(names, fmt.Sprintf("and %d more", len(ids)-most))
	}
	return strings.Join(names, ", ")
}

// HasTransport reports whether the config has a transport of this name.
func (o *Ops) HasTransport(name string) bool {
	_, ok := o.bus.Transport(name)
	return ok
}

func (o *Ops) inDatabase(t *messenger.Transport) bool { return t.Store == o.store }

// transportOf returns the transport of a queue in the database, or nil if the config has none.
func (o *Ops) transportOf(queue string) *messenger.Transport {
	for _, t := range o.bus.Transports() {
		if t.Queue == queue && o.inDatabase(t) {
			return t
		}
	}
	return nil
}

// nameOf returns what operators call a queue in the database. One that the
// config lacks goes by its own name, marked if a transport has that too.
func (o *Ops) nameOf(queue string) string {
	if t := o.transportOf(queue); t != nil {
		return t.Name
	}
	if o.HasTransport(queue) {
		return "queue:" + queue
	}
	return queue
}

func (o *Ops) namesOf(queues []string) []string {
	names := make([]string, len(queues))
	for i, queue := range queues {
		names[i] = o.nameOf(queue)
	}
	return names
}

// queues returns the database's queues: the transports', then any of found that the config lacks.
func (o *Ops) queues(found ...[]string) (queues []string) {
	for _, t := range o.bus.Transports() {
		if o.inDatabase(t) {
			queues = append(queues, t.Queue)
		}
	}
	for _, queue := range slices.Concat(found...) {
		if !slices.Contains(queues, queue) {
			queues = append(queues, queue)
		}
	}
	return queues
}

// queueNamed is the reverse of [Ops.nameOf], among some queues.
func (o *Ops) queueNamed(name string, queues []string) (string, error) {
	names := o.namesOf(queues)
	if i := slices.Index(names, name); i >= 0 {
		return queues[i], nil
	}
	if o.HasTransport(name) {
		return "", refuse("the transport %s is not kept in the database, which this needs; use its own store's tools", name)
	}
	return "", notFound("there is no transport %.60q; %s", name, suggest.Hint(name, names))
}

// IsFailure reports whether t takes another transport's dead letters.
func (o *Ops) IsFailure(t *messenger.Transport) bool {
	return t != nil && slices.ContainsFunc(o.bus.Transports(), func(other *messenger.Transport) bool { return other.Failure == t.Name })
}

// Seconds is a length of time, which JSON gives as a number.
type Seconds float64

func secondsOf(d time.Duration) Seconds { return Seconds(float64(max(d, 0).Milliseconds()) / 1000) }

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }
