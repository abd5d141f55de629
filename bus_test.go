package messenger_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
)

var errNoBeans = errors.New("out of beans")

// A cafe is a bus that sends coffee.* to high, and has other transports for the asking.
type cafe struct {
	*testing.T
	*messenger.Bus
	store *memory.Store
}

// plain is a store with no abilities.
type plain struct{ transport.Store }

func (plain) Abilities() transport.Ability { return 0 }

func newCafe(t *testing.T) cafe {
	now := time.Now()
	store := memory.New(memory.Options{Now: func() time.Time { return now }})
	bus, err := messenger.New(messenger.Options{
		Transports: []messenger.Transport{
			{Name: "high", Store: store, Timeout: time.Minute},
			{Name: "slow", Store: store, Queue: "cooling", Delay: time.Minute, TTL: time.Hour},
			{Name: "broker", Store: plain{store}},
			{Name: "inline"},
		},
		Routes: []messenger.Route{{Type: "coffee.*", Transports: []string{"high"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return cafe{t, bus, store}
}

func (c cafe) dispatch(m messenger.Message, stamps ...messenger.Stamp) *messenger.Envelope {
	c.Helper()
	e, err := c.Dispatch(c.Context(), m, stamps...)
	if err != nil {
		c.Fatal(err)
	}
	return e
}

// received dispatches a message to high, and returns it as a worker would get it.
func (c cafe) received(m messenger.Message, stamps ...messenger.Stamp) *messenger.Envelope {
	c.Helper()
	c.dispatch(m, append(stamps, messenger.To("high"))...)
	high, _ := c.Transport("high")
	stored := c.store.Messages("high")
	return high.Open(stored[len(stored)-1])
}

func (c cafe) wantInHigh(bodies ...string) {
	c.Helper()
	var got []string
	for _, d := range c.store.Messages("high") {
		got = append(got, string(d.Body))
	}
	if !slices.Equal(got, bodies) {
		c.Errorf("high holds %q, want %q", got, bodies)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	type transports = []messenger.Transport
	for want, options := range map[string]messenger.Options{
		"has no name":                      {Transports: transports{{}}},
		`two transports are named "a"`:     {Transports: transports{{Name: "a"}, {Name: "a"}}},
		`failure transport "b" is unknown`: {Transports: transports{{Name: "a", Failure: "b"}}},
		"stores nothing":                   {Transports: transports{{Name: "a", Failure: "b"}, {Name: "b"}}},
		`no transport named "a"`:           {Routes: []messenger.Route{{Type: "*", Transports: []string{"a"}}}},
	} {
		_, err := messenger.New(options)
		wantError(t, err, want)
	}
}

func routedBy(t testing.TB, patterns ...string) *messenger.Bus {
	var options messenger.Options
	for _, pattern := range patterns {
		options.Transports = append(options.Transports, messenger.Transport{Name: "to " + pattern})
		options.Routes = append(options.Routes, messenger.Route{Type: pattern, Transports: []string{"to " + pattern}})
	}
	bus, err := messenger.New(options)
	if err != nil {
		t.Fatal(err)
	}
	return bus
}

func TestMostSpecificRouteWins(t *testing.T) {
	bus := routedBy(t, "*", "order.#", "order.*", "#.paid", "order.*.paid", "order.eu.paid")
	for messageType, want := range map[string]string{
		"order.eu.paid":   "order.eu.paid",
		"order.us.paid":   "order.*.paid",
		"order.placed":    "order.*",
		"order":           "order.#",
		"order.a.b.paid":  "order.#", // as specific as #.paid, and given first
		"invoice.eu.paid": "#.paid",
		"coffee.order":    "*",
	} {
		if got := bus.Route(messageType)[0].Name; got != "to "+want {
			t.Errorf("%s goes %s, want to %s", messageType, got, want)
		}
	}
}

// matchesSlowly is the definition of a pattern, with no care for time.
func matchesSlowly(pattern, words []string) bool {
	switch {
	case len(pattern) == 0:
		return len(words) == 0
	case pattern[0] == "#":
		return matchesSlowly(pattern[1:], words) || len(words) > 0 && matchesSlowly(pattern, words[1:])
	}
	return len(words) > 0 && (pattern[0] == "*" || pattern[0] == words[0]) && matchesSlowly(pattern[1:], words[1:])
}

func FuzzRoutePattern(f *testing.F) {
	f.Add("a.#.b.*", "a.b.b.c")
	f.Add("#.#.a", "a")
	f.Add("*.*", ".")
	f.Add("a.#.b", "a.#.c")
	f.Fuzz(func(t *testing.T, pattern, messageType string) {
		if len(pattern)+len(messageType) > 30 {
			t.Skip()
		}
		want := pattern == "*" || matchesSlowly(strings.Split(pattern, "."), strings.Split(messageType, "."))
		if got := len(routedBy(t, pattern).Route(messageType)) > 0; got != want {
			t.Errorf("%q matches %q: %v, want %v", pattern, messageType, got, want)
		}
	})
}
