package messengertest

import (
	"context"
	"slices"

	"github.com/messenger/messenger"
)

// record keeps the envelopes themselves, since one that is held for the end of
// its handler learns only later whether it was sent.
func (h *Harness) record(next messenger.DispatchFunc) messenger.DispatchFunc {
	return func(ctx context.Context, envelopes []*messenger.Envelope) error {
		h.mu.Lock()
		h.dispatched = append(h.dispatched, envelopes...)
		h.mu.Unlock()
		return next(ctx, envelopes)
	}
}

// Envelopes returns the envelope of every message that a transport has taken,
// in the order of dispatch, whether or not it has run since. Call it while
// nothing is dispatching.
func (h *Harness) Envelopes() []*messenger.Envelope {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.dispatched), func(e *messenger.Envelope) bool { return e.ID() == "" })
}

// Sent returns the messages of type M among [Harness.Envelopes].
func Sent[M messenger.Message](h *Harness) (messages []M) {
	for _, e := range h.Envelopes() {
		if message, ok := e.Message.(M); ok {
			messages = append(messages, message)
		}
	}
	return messages
}

// Waiting returns the messages that have yet to be handled, due or not, as a
// worker would receive them.
func (h *Harness) Waiting() []*messenger.Envelope {
	return h.stored(func(t *messenger.Transport) bool { return t.Failure != "" })
}

// DeadLetters returns what the failure transports hold. The errors are in each
// envelope's Received.History.
func (h *Harness) DeadLetters() []*messenger.Envelope {
	return h.stored(func(t *messenger.Transport) bool { return t.Failure == "" })
}

func (h *Harness) stored(in func(*messenger.Transport) bool) (envelopes []*messenger.Envelope) {
	for _, t := range h.Bus.Transports() {
		if t.Store != nil && in(t) {
			for _, d := range h.store.Messages(t.Queue) {
				envelopes = append(envelopes, t.Open(d))
			}
		}
	}
	return envelopes
}
