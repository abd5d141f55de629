package redis

import (
	"context"
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"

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
	err := l.gather(ctx, h)
	if err == nil {
		_, err = l.Settle(ctx, broker.Releases(h.Excess))
	}
	if l.unsure = err != nil; l.unsure {
		l.forget(broker.Releases(append(h.Deliveries, h.Excess...)))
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
	const noWait = -1
	count := h.Room()
	streams, err := l.client.XReadGroup(ctx, &goredis.XReadGroupArgs{
		Group: at.group, Consumer: l.consumer, Streams: []string{at.stream, ">"}, Count: int64(count), Block: noWait,
	}).Result()
	if errors.Is(err, goredis.Nil) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	for _, d := range l.hold(at, streams[0].Messages) {
		h.Add(d)
	}
	return len(streams[0].Messages) == count, nil
}

// fetch reads entries that a script has made ours, and lets go of any that were deleted.
func (l *lease) fetch(ctx context.Context, at *layout, ids []string) ([]*transport.Delivery, error) {
	pipe := l.client.Pipeline()
	reads := make([]*goredis.XMessageSliceCmd, len(ids))
	for i, id := range ids {
		reads[i] = pipe.XRange(ctx, at.stream, id, id)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var entries []goredis.XMessage
	for i, read := range reads {
		if entries = append(entries, read.Val()...); len(read.Val()) == 0 {
			pipe.XAck(ctx, at.stream, at.group, ids[i])
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	return l.hold(at, entries), nil
}

func (l *lease) hold(at *layout, entries []goredis.XMessage) []*transport.Delivery {
	deliveries := at.unpackAll(entries)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, d := range deliveries {
		l.lastToken++
		d.Token, l.held[l.lastToken] = l.lastToken, hold{at, entries[i].ID}
	}
	return deliveries
}

// numberAndIDs reads the reply of a script that ends with return {number, ids}.
func numberAndIDs(reply *goredis.Cmd) (number int64, ids []string, err error) {
	pair, err := reply.Slice()
	if err != nil {
		return 0, nil, err
	}
	for _, id := range pair[1].([]any) {
		ids = append(ids, id.(string))
	}
	return pair[0].(int64), ids, nil
}
