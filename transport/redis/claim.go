package redis

import (
	"context"
	"time"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

// A haul is a claim under way.
type haul struct {
	broker.Haul
	again time.Duration
}

func (l *lease) Claim(ctx context.Context, claim transport.Claim) (transport.Claimed, error) {
	l.taking.Lock()
	defer l.taking.Unlock()
	h := &haul{Haul: broker.Haul{Claim: claim}}
	if l.unsure { // the reply may have been too large to arrive, and one message shows the worker their size
		h.Count, h.again = min(h.Count, 1), time.Nanosecond
	}
	err := l.gather(ctx, h)
	if err == nil {
		_, err = l.Settle(ctx, broker.Releases(h.Excess))
	}
	if l.unsure = err != nil; l.unsure {
		l.held.Forget(broker.Releases(append(h.Deliveries, h.Excess...)))
		return transport.Claimed{}, err
	}
	return transport.Claimed{Deliveries: h.Deliveries, Again: h.again}, nil
}

func (l *lease) gather(ctx context.Context, h *haul) error {
	if l.unsure {
		if err := l.eachLayout(ctx, func(at *layout) error { return l.sweep(ctx, at) }); err != nil {
			return err
		}
	}
	for _, name := range h.Queues {
		if h.Room() == 0 {
			break
		}
		if err := l.within(ctx, name, func(at *layout) error { return l.take(ctx, at, h) }); err != nil {
			return err
		}
	}
	return nil
}

// take gives released entries first, as they are the oldest.
func (l *lease) take(ctx context.Context, at *layout, h *haul) error {
	next, ids, err := numberAndIDs(l.run(ctx, prepareScript, at, h.Room(), at.wrapped))
	if err != nil {
		return err
	}
	if wait := time.Duration(next) * time.Millisecond; wait > 0 && (h.again == 0 || wait < h.again) {
		h.again = wait
	}
	deliveries, err := l.fetch(ctx, at, ids)
	for _, d := range deliveries {
		h.Add(d)
	}
	for more := true; more && err == nil && h.Room() > 0; {
		more, err = l.read(ctx, at, h)
	}
	return err
}

// read takes new entries, and reports whether there may be more.
func (l *lease) read(ctx context.Context, at *layout, h *haul) (more bool, err error) {
	count := h.Room()
	streams, err := listOf[news](l.client.do(ctx, "XREADGROUP", "GROUP", at.group, l.consumer, "COUNT", count, "STREAMS", at.stream, ">"))
	if err != nil || len(streams) == 0 {
		return false, err
	}
	for _, d := range l.hold(at, streams[0].entries) {
		h.Add(d)
	}
	return len(streams[0].entries) == count, nil
}

// fetch reads entries that a script has made ours, and lets go of any that were deleted.
func (l *lease) fetch(ctx context.Context, at *layout, ids []string) ([]*transport.Delivery, error) {
	reads := make([]command, len(ids))
	for i, id := range ids {
		reads[i] = command{"XRANGE", redigo.Args{at.stream, id, id}}
	}
	replies, err := l.client.pipeline(ctx, reads)
	if err != nil {
		return nil, err
	}
	var entries []entry
	var deleted []command
	for i, reply := range replies {
		found, err := listOf[entry](reply, nil)
		if err != nil {
			return nil, err
		}
		if entries = append(entries, found...); len(found) == 0 {
			deleted = append(deleted, command{"XACK", redigo.Args{at.stream, at.group, ids[i]}})
		}
	}
	if _, err := l.client.pipeline(ctx, deleted); err != nil {
		return nil, err
	}
	return l.hold(at, entries), nil
}

func (l *lease) hold(at *layout, entries []entry) []*transport.Delivery {
	deliveries := at.unpackAll(entries)
	for i, d := range deliveries {
		l.held.Add(d, hold{at, entries[i].id})
	}
	return deliveries
}
