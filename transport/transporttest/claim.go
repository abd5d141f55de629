package transporttest

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/messenger/messenger/transport"
)

func claimDoesNotWait(f *fixture) {
	f.worker(High, Low).wantNothing()
}

func claimTakesOnlyTheQueuesAskedFor(f *fixture) {
	f.send(message(High, "a"), message(Low, "b"))
	w := f.worker(High, Low)
	w.queues = []string{Low}
	w.wantOne("b")
	w.wantNothing()
}

func claimFollowsPriorityThenArrival(f *fixture) {
	f.send(message(Low, "l1"), message(Low, "l2"), message(High, "h1"))
	f.send(message(High, "h2"), message(Low, "l3"), message(High, "h3"))
	w := f.worker(High, Low)
	w.want("h1", "h2")
	w.want("h3", "l1", "l2", "l3")
}

func claimFollowsDueTime(f *fixture) {
	start := time.Now()
	f.send(delayed(message(High, "second"), f.moment()), message(High, "first"))
	f.eventually("both to be due", func() bool { return time.Since(start) > 2*f.moment() })
	f.worker(High).want("first", "second")
}

func claimEndsAtItsBytes(f *fixture) {
	large := message(High, strings.Repeat("x", 998))
	f.send(large, large, large, large, large)
	w := f.worker(High)
	for _, limit := range []struct{ bytes, messages int }{{10, 1}, {1500, 2}} {
		claim := w.asking(5)
		claim.Bytes = limit.bytes
		f.eventually("a large message", func() bool {
			got := len(w.claim(claim))
			if got > limit.messages {
				f.Fatalf("a claim of %d bytes gave %d messages of 1000", limit.bytes, got)
			}
			return got > 0
		})
	}
}

func cancelledClaimStrandsNothing(f *fixture) {
	const total = 20
	f.send(numbered(total)...)
	w := f.worker(High)
	var got []*transport.Delivery
	for i := range total / 2 {
		ctx, cancel := context.WithTimeout(f.Context(), time.Duration(i)*200*time.Microsecond)
		if claimed, err := w.lease.Claim(ctx, w.asking(1)); err == nil {
			got = append(got, claimed.Deliveries...)
		}
		cancel()
	}
	f.wantEachOnce(append(got, w.take(total-len(got))...), total)
}

func workersNeverShareAMessage(f *fixture) {
	const total = 200
	f.send(numbered(total)...)
	ctx, stop := context.WithTimeout(f.Context(), patience)
	defer stop()
	var (
		mu      sync.Mutex
		got     []*transport.Delivery
		workers sync.WaitGroup
	)
	for range 3 {
		w := f.worker(High)
		workers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				claimed, err := w.lease.Claim(f.Context(), w.asking(7))
				for _, d := range claimed.Deliveries {
					if err == nil {
						_, err = w.lease.Settle(f.Context(), []transport.Settlement{done(d)})
					}
				}
				if err != nil {
					f.Error(err)
					stop()
				}
				mu.Lock()
				if got = append(got, claimed.Deliveries...); len(got) >= total {
					stop()
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	f.wantEachOnce(got, total)
}

func numbered(n int) []transport.Message {
	messages := make([]transport.Message, n)
	for i := range messages {
		messages[i] = message(High, strconv.Itoa(i))
	}
	return messages
}

func (f *fixture) wantEachOnce(got []*transport.Delivery, total int) {
	f.Helper()
	distinct := slices.Compact(slices.Sorted(slices.Values(labels(got))))
	if len(got) != total || len(distinct) != total {
		f.Errorf("got %d deliveries of %d messages, want %d of each", len(got), len(distinct), total)
	}
}

func keepReleasesAtNoCost(f *fixture) {
	f.send(message(High, "a"))
	first := f.worker(High)
	first.wantOne("a")
	second := f.worker(High)
	second.wantNothing()
	first.stop()
	f.wantUncharged(second.wantOne("a"))
}

func drainedIgnoresWhatIsNotDue(f *fixture) {
	f.send(message(High, "a"), delayed(message(High, "later"), time.Hour), message(Low, "not ours"))
	w := f.worker(High)
	if w.drained() {
		f.Error("drained with a message due")
	}
	w.settle(done(w.wantOne("a")))
	f.eventually("the queue to be drained", w.drained)
}

func drainedCountsWhatOthersHold(f *fixture) {
	f.send(message(High, "a"))
	holder, other := f.worker(High), f.worker(High)
	d := holder.wantOne("a")
	if other.drained() {
		f.Error("drained while another worker holds a message")
	}
	holder.settle(done(d))
	f.eventually("the queue to be drained", other.drained)
}
