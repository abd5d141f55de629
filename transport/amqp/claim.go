package amqp

import (
	"context"
	"math"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

const crashCause = "its worker died, or lost its connection to RabbitMQ"

// A haul is a claim under way.
type haul struct {
	broker.Haul
	crashed []transport.Settlement
}

// room counts the crashed too, so that a backlog of them is met in batches.
func (h *haul) room() int { return max(h.Room()-len(h.crashed), 0) }

func (l *lease) Claim(ctx context.Context, claim transport.Claim) (transport.Claimed, error) {
	l.asking.Lock()
	defer l.asking.Unlock()
	h := &haul{Haul: broker.Haul{Claim: claim}}
	if err := l.ask(ctx, func(s *session) error { return l.gather(s, h) }); err != nil {
		l.held.Forget(append(broker.Releases(append(h.Deliveries, h.Excess...)), h.crashed...))
		return transport.Claimed{}, err
	}
	if len(h.Deliveries) > 0 {
		l.takenAt = time.Now()
	}
	var again time.Duration
	if len(h.crashed) > 0 {
		l.recordCrashes(ctx, h)
		again = time.Nanosecond
	}
	_, _ = l.Settle(ctx, broker.Releases(h.Excess)) // releases cannot fail
	return transport.Claimed{Deliveries: h.Deliveries, Again: again}, nil
}

func (l *lease) gather(s *session, h *haul) error {
	for _, name := range h.Queues {
		feeds := l.feeds[name]
		for _, f := range feeds {
			if err := l.take(s, f, h); err != nil {
				return err
			}
		}
		if len(feeds) > 1 { // one transport's queues take turns
			l.feeds[name] = append(feeds[1:], feeds[0])
		}
		if len(h.crashed) > 0 { // they are due again in a moment, ahead of the later queues
			break
		}
	}
	return nil
}

// take goes on until the claim is full or the queue is empty.
func (l *lease) take(s *session, f *feed, h *haul) (err error) {
	if h.room() == 0 {
		return nil
	}
	if f.ready == 0 { // on a quorum queue, a count costs far less than a get that finds nothing
		err = s.count(f)
	}
	now := time.Now()
	receive := func(raw *amqp091.Delivery) { l.receive(&hold{raw: *raw, feed: f, session: s}, h, now) }
	for first := true; err == nil && f.ready > 0 && h.room() > 0; first = false {
		// The first get shows how large and how many they are. Half are left to other workers.
		if n := min(h.room(), f.ready/2, math.MaxUint16); !first && n >= worthSubscribing {
			err = s.pull(f, n, receive)
		} else {
			err = s.get(f, receive)
		}
	}
	return err
}

func (l *lease) receive(held *hold, h *haul, now time.Time) {
	d := held.feed.unpack(&held.raw, now)
	held.delivery = d
	l.held.Add(d, held)
	if !held.raw.Redelivered || l.cutOff[d.ID] {
		h.Add(d)
		return
	}
	h.crashed = append(h.crashed, broker.Crashed(d, d.Crashes >= transport.SuspectCrashes, crashCause))
}

// recordCrashes puts the crashed messages back with their new counts. If that
// fails they run as they are: the queue may be full, and only that makes room.
func (l *lease) recordCrashes(ctx context.Context, h *haul) {
	if _, err := l.Settle(ctx, h.crashed); err != nil {
		for _, s := range h.crashed {
			h.Add(s.Delivery)
		}
	}
}
