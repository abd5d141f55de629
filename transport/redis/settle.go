package redis

import (
	"context"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

// A batch is settlements sorted by what must be done for them.
type batch struct {
	done, released map[*layout]redigo.Args
	replaced       []replacement
}

// A replacement is an entry that gives way to a new one.
type replacement struct {
	hold
	parcel
	delivery *transport.Delivery
}

func (l *lease) Settle(ctx context.Context, settlements []transport.Settlement) (settled transport.Settled, err error) {
	b, err := l.sort(settlements)
	if err != nil {
		return settled, err
	}
	replies, err := l.client.pipeline(ctx, b.commands(l.consumer))
	for at, ids := range b.released {
		if err == nil {
			err = l.release(ctx, at, ids)
		}
	}
	if err != nil && !refused(err, "NOGROUP") { // else they are gone with their group
		return settled, l.client.explain(err)
	}
	for i, reply := range replies[len(replies)-len(b.replaced):] {
		if reply != int64(1) {
			settled.Refused = append(settled.Refused, b.replaced[i].delivery)
		}
	}
	l.held.Forget(settlements)
	return settled, nil
}

func (l *lease) sort(settlements []transport.Settlement) (*batch, error) {
	b := &batch{done: map[*layout]redigo.Args{}, released: map[*layout]redigo.Args{}}
	for i, h := range l.held.Find(settlements) {
		s := &settlements[i]
		d := s.Delivery
		switch {
		case h == hold{}: // settled before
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

// commands ends with one for each replacement.
func (b *batch) commands(consumer string) (commands []command) {
	for at, ids := range b.done {
		// In this order, a fault between the two leaves a pending id, which reaping clears.
		if at.deleteAfterAck {
			commands = append(commands, command{"XDEL", redigo.Args{at.stream}.Add(ids...)})
		}
		commands = append(commands, command{"XACK", redigo.Args{at.stream, at.group}.Add(ids...)})
	}
	if len(b.replaced) > 0 {
		commands = append(commands, replaceScript.load())
	}
	for _, r := range b.replaced {
		keys := []string{r.stream, r.delayed(), r.key}
		commands = append(commands, replaceScript.call(keys, r.group, consumer, r.id, r.delay, r.value, r.deleteAfterAck))
	}
	return commands
}

func (l *lease) release(ctx context.Context, at *layout, ids redigo.Args) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := l.run(ctx, releaseScript, at, ids...)
	return err
}
