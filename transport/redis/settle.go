package redis

import (
	"context"

	goredis "github.com/redis/go-redis/v9"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

// A batch is settlements sorted by what must be done for them.
type batch struct {
	done, released map[*layout][]string
	replaced       []replacement
}

// A replacement is an entry that gives way to a new one.
type replacement struct {
	hold
	parcel
	delivery *transport.Delivery
	reply    *goredis.Cmd
}

func (l *lease) Settle(ctx context.Context, settlements []transport.Settlement) (settled transport.Settled, err error) {
	b, err := l.sort(settlements)
	if err != nil {
		return settled, err
	}
	if err := l.carryOut(ctx, b); err != nil && !goredis.HasErrorPrefix(err, "NOGROUP") { // else they are gone with their group
		return settled, l.server.explain(err)
	}
	for _, r := range b.replaced {
		if r.reply == nil || r.reply.Val() != int64(1) {
			settled.Refused = append(settled.Refused, r.delivery)
		}
	}
	l.forget(settlements)
	return settled, nil
}

func (l *lease) sort(settlements []transport.Settlement) (*batch, error) {
	b := &batch{done: map[*layout][]string{}, released: map[*layout][]string{}}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range settlements {
		s := &settlements[i]
		d := s.Delivery
		h, held := l.held[d.Token]
		switch {
		case !held: // settled before
		case s.Action == transport.Done, s.Action == transport.Cancel:
			b.done[h.layout] = append(b.done[h.layout], h.id)
		case s.Action == transport.Release && len(s.Record.Handled) <= len(d.Handled):
			b.released[h.layout] = append(b.released[h.layout], h.id)
		default:
			p, err := l.successor(h, s)
			if err != nil {
				return nil, err
			}
			b.replaced = append(b.replaced, replacement{hold: h, parcel: p, delivery: d})
		}
	}
	return b, nil
}

func (l *lease) successor(h hold, s *transport.Settlement) (parcel, error) {
	if s.Action == transport.Dead {
		return l.pack(s.Delivery.ID, broker.DeadLetter(s))
	}
	return h.pack(s.Delivery.ID, broker.Rewrite(s), broker.Milliseconds(s.Delay)), nil
}

func (l *lease) carryOut(ctx context.Context, b *batch) error {
	pipe := l.client.Pipeline()
	for at, ids := range b.done {
		// In this order, a fault between the two leaves a pending id, which reaping clears.
		if at.deleteAfterAck {
			pipe.XDel(ctx, at.stream, ids...)
		}
		pipe.XAck(ctx, at.stream, at.group, ids...)
	}
	if len(b.replaced) > 0 {
		replaceScript.load(ctx, pipe)
	}
	for i, r := range b.replaced {
		b.replaced[i].reply = replaceScript.EvalSha(ctx, pipe, append(r.keys(), r.key), r.group, l.consumer, r.id, r.delay, r.value, r.deleteAfterAck)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	for at, ids := range b.released {
		if err := l.release(ctx, at, ids); err != nil {
			return err
		}
	}
	return nil
}

func (l *lease) release(ctx context.Context, at *layout, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	args := make([]any, len(ids))
	for i, id := range ids {
		args[i] = id
	}
	return l.run(ctx, releaseScript, at, args...).Err()
}

func (l *lease) forget(settlements []transport.Settlement) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range settlements {
		delete(l.held, settlements[i].Delivery.Token)
	}
}
