package broker

import (
	"fmt"
	"slices"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/serializer"
)

// A Queue is one transport on a broker.
type Queue struct {
	Name    string // as in [transport.Message.Queue]; the DSN has the broker's own names
	DSN     string
	Options map[string]string
	Format  serializer.Format
}

// Stores has one store for each server.
type Stores[Server comparable, Store any] struct{ byServer map[Server]*Store }

// Of returns a server's store, which it creates the first time.
func (all *Stores[Server, Store]) Of(server Server, create func(Server) *Store) *Store {
	if all.byServer == nil {
		all.byServer = map[Server]*Store{}
	}
	if all.byServer[server] == nil {
		all.byServer[server] = create(server)
	}
	return all.byServer[server]
}

// A Source is what a transport reads on its broker. Two cannot share one.
type Source struct {
	Kind, Name, Group string
}

// Layouts maps the names of a store's queues to their places on the broker.
type Layouts[L any] map[string]placed[L]

type placed[L any] struct {
	layout  *L
	format  serializer.Format
	sources []Source
}

// Add refuses a name or a source that is taken. The example is a DSN that lacks only a source's name.
func (ls Layouts[L]) Add(q Queue, layout *L, example string, sources ...Source) error {
	for name, other := range ls {
		for _, source := range sources {
			if slices.Contains(other.sources, source) {
				return fmt.Errorf("transport %q also reads the %s %q; give each its own, as in %s%s", name, source.Kind, source.Name, example, q.Name)
			}
		}
	}
	if _, taken := ls[q.Name]; taken {
		return fmt.Errorf("another transport on this server has the queue_name %q; give each its own", q.Name)
	}
	ls[q.Name] = placed[L]{layout, q.Format, sources}
	return nil
}

// Of returns the layout of a queue.
func (ls Layouts[L]) Of(name string) (*L, error) {
	if p, ok := ls[name]; ok {
		return p.layout, nil
	}
	return nil, &transport.SetupError{Err: fmt.Errorf("no transport on this server has the queue %.80q", name)}
}

// Adapt is [transport.Shared]'s method for a store with these layouts.
func (ls Layouts[L]) Adapt(m *transport.Message, value any) error {
	if _, err := ls.Of(m.Queue); err != nil {
		return err
	}
	return ls[m.Queue].format.Adapt(m, value)
}
