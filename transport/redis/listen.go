package redis

import (
	"context"
	"slices"
	"time"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
)

const (
	// burst is how long one wake-up stands for further arrivals.
	burst = 2 * time.Millisecond
	// longestRead leaves the server time to say that nothing came.
	longestRead = callTimeout / 2
)

// listen tells of new entries. It reads outside the group, so it takes none.
func (l *lease) listen(ctx context.Context, notify func(transport.Notice)) {
	queues := map[string][]string{} // by stream
	for _, name := range l.queues {
		if at, err := l.layouts.Of(name); err == nil {
			queues[at.stream] = append(queues[at.stream], name)
		}
	}
	for live := len(queues) > 0; live; live = clock.Sleep(ctx, time.Second) {
		_ = l.client.watch(ctx, queues, notify) // claims report faults
	}
}

// watch lasts as long as its connection does.
func (s server) watch(ctx context.Context, queues map[string][]string, notify func(transport.Notice)) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	fromNow := redigo.Args{"COUNT", 1, "BLOCK", longestRead.Milliseconds(), "STREAMS"}
	for stream := range queues {
		fromNow = fromNow.Add(stream)
	}
	fromNow = fromNow.AddFlat(slices.Repeat([]string{"$"}, len(queues)))
	for {
		news, err := listOf[news](redigo.DoContext(conn, ctx, "XREAD", fromNow...))
		if err != nil {
			return err
		}
		announce := func() {
			for _, n := range news {
				for _, name := range queues[n.stream] {
					notify(transport.Notice{Kind: transport.Arrived, Queue: name})
				}
			}
		}
		announce()
		clock.Sleep(ctx, burst)
		announce()
	}
}
