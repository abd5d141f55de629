//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger/internal/clock"
)

// maxBacklog holds the producers back, so that messages run during the faults and not after them.
const maxBacklog = 20_000

// A feed hands batches to the producers, at the pace of the faults.
type feed struct {
	allowed, accepted atomic.Int64 // messages
	batches           atomic.Int64
	backlog           atomic.Int64
	over              atomic.Bool
}

func (c *campaign) startProducer(ctx context.Context, h *host) error {
	cmd := h.command(context.WithoutCancel(ctx), producerRole)
	cmd.Stdout = nil
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	requests, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := h.start(cmd); err != nil {
		return err
	}
	go c.serve(ctx, h.current(), requests, orders)
	return nil
}

// serve speaks to [produce] until the producer dies or the feed is over.
func (c *campaign) serve(ctx context.Context, producer *leader, requests io.Reader, orders io.WriteCloser) {
	defer orders.Close()
	f := &c.feed
	for {
		var accepted int64
		if _, err := fmt.Fscanln(requests, &accepted); err != nil {
			return
		}
		f.accepted.Add(accepted)
		for f.accepted.Load() >= f.allowed.Load() || f.backlog.Load() >= maxBacklog {
			if f.over.Load() || !clock.Sleep(ctx, poll) {
				producer.expected.Store(true)
				return
			}
		}
		_, _ = fmt.Fprintln(orders, c.seed, f.batches.Add(1)) // if it has died, the next read says so
	}
}

// release raises the number of messages allowed, evenly over a while.
func (f *feed) release(ctx context.Context, upTo int, over time.Duration) {
	from, began := f.allowed.Load(), time.Now()
	for time.Since(began) < over && clock.Sleep(ctx, poll) {
		f.allowed.Store(from + (int64(upTo)-from)*int64(min(time.Since(began), over))/int64(over))
	}
	f.allowed.Store(int64(upTo))
}

// awaitAccepted waits for as long as the number keeps growing.
func (f *feed) awaitAccepted(ctx context.Context, n int) error {
	for before := f.accepted.Load(); before < int64(n); before = f.accepted.Load() {
		if err := await(ctx, "more messages to be accepted", func() bool { return f.accepted.Load() > before }); err != nil {
			return fmt.Errorf("%w, with %d waiting in the table", err, f.backlog.Load())
		}
	}
	return nil
}

func (c *campaign) watchBacklog(ctx context.Context) {
	for clock.Sleep(ctx, 500*time.Millisecond) && !c.feed.over.Load() {
		if n, err := c.db.backlog(ctx); err == nil {
			c.feed.backlog.Store(int64(n))
		}
	}
}
