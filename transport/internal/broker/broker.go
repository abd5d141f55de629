package broker

import (
	"crypto/rand"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/serializer"
)

// Unreadable ends the name of the queue beside a failure transport that keeps
// the dead letters which PHP would delete on sight.
const Unreadable = "__unreadable"

// NewID returns an id for a message, which a broker does not give.
func NewID() string { return rand.Text()[:20] }

// Wait is how long from now a message must wait.
func Wait(m *transport.Message) time.Duration {
	if m.DueAt.IsZero() {
		return m.Delay
	}
	return max(m.Delay, time.Until(m.DueAt))
}

// Milliseconds rounds up, so that nothing is due early.
func Milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// Crashed notes in d that its last holder never answered. It returns the
// settlement that writes this down, which must happen before d runs again.
func Crashed(d *transport.Delivery, alone bool, cause string) transport.Settlement {
	if d.Crashes++; alone {
		d.LoneCrashes++
	}
	d.History = d.History.With(transport.Attempt{At: time.Now().UTC(), Error: cause})
	return transport.Settlement{Delivery: d, Action: transport.Retry, Record: d.Record}
}

// Releases hands deliveries back as they are.
func Releases(deliveries []*transport.Delivery) []transport.Settlement {
	settlements := make([]transport.Settlement, len(deliveries))
	for i, d := range deliveries {
		settlements[i] = transport.Settlement{Delivery: d, Action: transport.Release, Record: d.Record}
	}
	return settlements
}

// A Haul is a claim's deliveries so far.
type Haul struct {
	transport.Claim
	Deliveries []*transport.Delivery
	// Excess is what came after the claim was full, as a broker counts no bytes.
	Excess []*transport.Delivery
	bytes  int
}

// Add takes one more delivery.
func (h *Haul) Add(d *transport.Delivery) {
	if h.Room() == 0 {
		h.Excess = append(h.Excess, d)
		return
	}
	h.Deliveries = append(h.Deliveries, d)
	h.bytes += len(d.Body)
}

// Room is how many more messages fit, if they are like those so far.
func (h *Haul) Room() int {
	room := h.Count - len(h.Deliveries)
	if h.bytes == 0 {
		return room
	}
	size := max(h.bytes/len(h.Deliveries), 1)
	return min(room, max(h.Bytes-h.bytes+size-1, 0)/size)
}

// DeadLetter is the message that a [transport.Dead] settlement stores.
func DeadLetter(s *transport.Settlement) *transport.Message {
	d := s.Delivery
	return &transport.Message{Queue: s.Queue, Type: d.Type, Body: d.Body, Headers: d.Headers, Record: s.Record}
}

// Rewrite encodes the message that a retry or a release puts back.
func Rewrite(s *transport.Settlement) serializer.Encoded {
	record := s.Record
	if s.Action == transport.Release {
		record = s.Delivery.Record
		record.Handled = s.Record.Handled
	}
	return serializer.Reencode(s.Delivery, record)
}
