package ops

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/internal/units"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
)

// A DispatchRequest is a message from outside Go: the command line, a file or the API.
type DispatchRequest struct {
	Type      string
	Body      json.RawMessage // defaults to {}
	Delay     string
	At        string // RFC 3339
	TTL       string
	Transport string // in place of the type's route
	Key       string
	KeyMode   transport.KeyMode // defaults to ordered
	Headers   map[string]string
}

// Envelope returns the request as the bus takes it, or says why it cannot be dispatched.
func (r *DispatchRequest) Envelope(bus *messenger.Bus) (*messenger.Envelope, error) {
	if r.Type == "" {
		return nil, errors.New("the message has no type; give one such as coffee.order")
	}
	if strings.TrimSpace(r.Type) != r.Type { // a catch-all route would take it, and no handler
		return nil, fmt.Errorf("the type %.60q starts or ends with a space; remove it", r.Type)
	}
	if err := r.checkDestinations(bus); err != nil {
		return nil, err
	}
	envelope := messenger.Wrap(messenger.Raw{Type: r.Type, Body: r.Body})
	if err := cmp.Or(r.stampDue(envelope), r.stampTTL(envelope), r.stampKey(envelope)); err != nil {
		return nil, err
	}
	if r.Transport != "" {
		envelope.Stamp(messenger.To(r.Transport))
	}
	for name, value := range r.Headers {
		envelope.Stamp(messenger.Header(name, value))
	}
	return envelope, bus.Check(envelope)
}

// checkDestinations refuses those from which no worker would get the message.
func (r *DispatchRequest) checkDestinations(bus *messenger.Bus) error {
	destinations := bus.Route(r.Type)
	if r.Transport != "" {
		t, ok := bus.Transport(r.Transport)
		if !ok {
			var names []string
			for _, t := range bus.Transports() {
				names = append(names, t.Name)
			}
			return fmt.Errorf("there is no transport %.60q; %s", r.Transport, suggest.Hint(r.Transport, names))
		}
		destinations = []*messenger.Transport{t}
	}
	if len(destinations) == 0 {
		return fmt.Errorf("the type %.60q has no route; add one under routing in the config, or name a transport", r.Type)
	}
	for _, t := range destinations {
		if _, inMemory := t.Store.(*memory.Store); inMemory || t.Store == nil {
			return fmt.Errorf("transport %q is sync:// or in-memory://, which works only within one Go program; name a transport that stores messages", t.Name)
		}
	}
	return nil
}

func (r *DispatchRequest) stampDue(e *messenger.Envelope) error {
	switch {
	case r.Delay != "" && r.At != "":
		return errors.New("delay and at both say when the message is due; give only one")
	case r.Delay != "":
		delay, err := units.ParseDuration(r.Delay)
		if err != nil {
			return fmt.Errorf("delay %.60q: %w", r.Delay, err)
		}
		e.Stamp(messenger.Delay(delay))
	case r.At != "":
		at, err := parseDueTime(r.At)
		if err != nil {
			return fmt.Errorf("at %.60q: not a time with its zone; write one such as 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00", r.At)
		}
		e.Stamp(messenger.DueAt(at))
	}
	return nil
}

// parseDueTime reads RFC 3339, also with the offset that strftime writes.
func parseDueTime(text string) (time.Time, error) {
	text = strings.ToUpper(strings.Replace(strings.TrimSpace(text), " ", "T", 1))
	if at, err := time.Parse("2006-01-02T15:04:05Z0700", text); err == nil {
		return at, nil
	}
	return time.Parse(time.RFC3339, text)
}

func (r *DispatchRequest) stampTTL(e *messenger.Envelope) error {
	if r.TTL == "" {
		return nil
	}
	ttl, err := units.ParseDuration(r.TTL)
	if err != nil {
		return fmt.Errorf("ttl %.60q: %w", r.TTL, err)
	}
	if ttl == 0 {
		return errors.New("a ttl of 0 leaves no time to start the message; give more, or leave it out")
	}
	e.Stamp(messenger.TTL(ttl))
	return nil
}

func (r *DispatchRequest) stampKey(e *messenger.Envelope) error {
	modes := []string{string(transport.Ordered), string(transport.Latest), string(transport.Unique)}
	mode := cmp.Or(r.KeyMode, transport.Ordered)
	switch {
	case !slices.Contains(modes, string(mode)):
		return fmt.Errorf("there is no key_mode %.60q; %s", mode, suggest.Hint(string(mode), modes))
	case r.Key != "":
		e.Stamp(messenger.KeyStamp{Key: r.Key, Mode: mode})
	case r.KeyMode != "":
		return fmt.Errorf("%s applies to messages with the same key; give a key", mode)
	}
	return nil
}
