// Package messengertest gives an application's tests a real bus and a real
// consumer, on a store in memory with a clock that the test moves.
//
//	h := messengertest.New(t)
//	shop.Register(h.Bus)
//	shop.Checkout(ctx, h.Bus, cart)
//	receipts := messengertest.Sent[SendReceipt](h)
//	h.Advance(time.Hour)
package messengertest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
)

// The transports that a harness makes if it has to.
const (
	// Async takes every message when [New] is given no options.
	Async = "async"
	// Failed takes the dead letters of the transports that name no failure transport.
	Failed = "failed"
)

// InMemory as a transport's Store stands for the harness's own.
var InMemory transport.Store = memory.New(memory.Options{})

// A Harness holds a bus whose messages wait until the test runs them.
type Harness struct {
	Bus *messenger.Bus

	t        testing.TB
	store    *store
	consumed []*messenger.Transport

	mu         sync.Mutex
	now        time.Time
	dispatched []*messenger.Envelope
}

// New returns a harness in which every message goes to the transport [Async],
// with the default retry strategy.
func New(t testing.TB) *Harness {
	t.Helper()
	return NewWith(t, messenger.Options{
		Transports: []messenger.Transport{{Name: Async, Store: InMemory}},
		Routes:     []messenger.Route{{Type: "*", Transports: []string{Async}}},
	})
}

// NewWith returns a harness with the given transports, in order of priority, and
// routes. The harness's store takes the place of every store among them, so an
// application's real options will do.
func NewWith(t testing.TB, options messenger.Options) *Harness {
	t.Helper()
	h := &Harness{t: t, now: time.Now()}
	h.store = &store{memory.New(memory.Options{Now: h.Now, OnExpire: h.onExpire})}
	options.Transports = h.adopt(options.Transports)

	var err error
	if h.Bus, err = messenger.New(options); err != nil {
		t.Fatalf("messengertest: %v", err)
	}
	for _, candidate := range h.Bus.Transports() {
		if candidate.Failure != "" {
			h.consumed = append(h.consumed, candidate)
		}
	}
	h.Bus.UseOnDispatch(h.record)
	return h
}

// adopt moves transports to the harness's store. All then have a failure
// transport, except those that are one or that store nothing.
func (h *Harness) adopt(given []messenger.Transport) []messenger.Transport {
	transports := slices.Clone(given)
	if !slices.ContainsFunc(given, func(t messenger.Transport) bool { return t.Name == Failed }) {
		transports = append(transports, messenger.Transport{Name: Failed, Store: InMemory})
	}
	for i := range transports {
		t := &transports[i]
		takesFailures := t.Name == Failed || slices.ContainsFunc(given, func(other messenger.Transport) bool { return other.Failure == t.Name })
		if t.Store != nil {
			t.Store, t.Queue = h.store, t.Name // queues of different stores may share a name
		}
		if t.Store == nil || takesFailures {
			t.Failure = ""
		} else if t.Failure == "" {
			t.Failure = Failed
		}
	}
	return transports
}

func (h *Harness) onExpire(queue string) (target string, dead bool) {
	if t, ok := h.Bus.Transport(queue); ok && t.Failure != "" {
		return t.Failure, true
	}
	return Failed, true
}

// A store is a memory store that lets any transaction join it.
type store struct{ *memory.Store }

// JoinAny sends at once, whatever becomes of the transaction.
func (s *store) JoinAny() transport.Sender { return s.Store }

func (s *store) Abilities() transport.Ability { return s.Store.Abilities() | transport.Transactions }

// Now returns the time on the harness's clock, which starts at the real time
// and moves only in [Harness.Advance].
func (h *Harness) Now() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.now
}

func (h *Harness) setClock(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.now = now
}

// Run handles all that is due, and all that those handlers make due, one
// message at a time. The worker's log goes to the test's output.
func (h *Harness) Run() {
	h.t.Helper()
	options := consumer.Options{
		StopWhenEmpty: true,
		Limit:         maxRun,
		Logger:        slog.New(slog.NewTextHandler(h.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, t := range h.consumed {
		options.Transports = append(options.Transports, consumer.Transport{Name: t.Name})
	}
	// The test's context has ended by the time its cleanups run, and they may call Run.
	result, err := consumer.Run(context.WithoutCancel(h.t.Context()), h.Bus, options)
	if err != nil {
		h.t.Fatalf("messengertest: %v", err)
	}
	if result.Reason == consumer.MessageLimit {
		h.t.Fatalf("messengertest: still busy after %d messages: does a handler dispatch or retry without end and with no delay?", maxRun)
	}
}

// maxRun turns an endless loop of messages into a failure that says so.
const maxRun = 100_000

// Advance moves the clock on by d. It stops wherever a delay ends on the way,
// and runs what is then due, so one call can play out many retries.
func (h *Harness) Advance(d time.Duration) {
	h.t.Helper()
	queues := make([]string, len(h.consumed))
	for i, t := range h.consumed {
		queues[i] = t.Queue
	}
	end := h.Now().Add(d)
	for {
		h.Run()
		next, ok := h.store.Next(queues)
		if !ok || next.After(end) {
			h.setClock(end)
			return
		}
		h.setClock(next)
	}
}
