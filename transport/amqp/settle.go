package amqp

import (
	"context"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

// A batch is settlements sorted by what must be done for them.
type batch struct {
	session *session
	refused []*transport.Delivery
	// The copies must be confirmed before their originals are acknowledged.
	copies, releasedCopies []parcel
	tags, releasedTags     []uint64
}

// Settle fails only if a retry or a dead letter cannot be stored. When an ack
// cannot be written, the broker has the message back, and there is no more to do.
func (l *lease) Settle(ctx context.Context, settlements []transport.Settlement) (transport.Settled, error) {
	b, err := l.sort(settlements)
	if err != nil {
		return transport.Settled{}, err
	}
	if err := l.publisher.publish(ctx, b.copies); err != nil {
		return transport.Settled{}, l.server.explain(err)
	}
	released := l.publisher.publish(ctx, b.releasedCopies) == nil
	if b.session != nil && b.session.conn.call(ctx, func() error { return b.acknowledge(released) }) != nil {
		b.session.end()
	}
	l.held.Forget(settlements)
	return transport.Settled{Refused: b.refused}, nil
}

func (l *lease) sort(settlements []transport.Settlement) (b batch, err error) {
	for i, h := range l.held.Find(settlements) { // all of one session, but for those whose session is over
		s := &settlements[i]
		if h == nil { // settled before
			continue
		}
		if h.session.over() {
			b.refused = append(b.refused, s.Delivery)
			continue
		}
		switch b.session = h.session; s.Action {
		case transport.Release:
			b.releasedCopies, b.releasedTags = append(b.releasedCopies, h.repack(s)), append(b.releasedTags, h.raw.DeliveryTag)
			continue
		case transport.Retry:
			b.copies = append(b.copies, h.repack(s))
		case transport.Dead:
			letter, err := l.pack(broker.DeadLetter(s))
			if err != nil {
				return b, err
			}
			b.copies = append(b.copies, letter)
		}
		b.tags = append(b.tags, h.raw.DeliveryTag)
	}
	return b, nil
}

// acknowledge falls back on requeueing the releases whose copies were not taken.
func (b *batch) acknowledge(released bool) error {
	if released {
		return b.session.ack(append(b.tags, b.releasedTags...))
	}
	for _, tag := range b.releasedTags {
		if err := b.session.requeue(tag); err != nil {
			return err
		}
	}
	return b.session.ack(b.tags)
}
