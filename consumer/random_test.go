package consumer_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
)

// Workers with random options come and go over stores that fail at random.
func TestEveryMessageSucceedsExactlyOnce(t *testing.T) {
	for seed := range uint64(20) {
		bubble(t, func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func(options ...time.Duration) time.Duration { return options[random.IntN(len(options))] }
			r.batches(ms)
			succeeded := map[string]int{}
			r.act = func(ctx context.Context, j job) error {
				if e := messenger.EnvelopeFrom(ctx); e.Attempt() == 1 && len(j.Name) == 2 {
					return messenger.RetryAfter(5*ms, errDown)
				}
				err := j.do(ctx)
				if err == nil {
					r.locked(func() { succeeded[j.Name]++ })
				}
				return err
			}
			sent := 0
			for range 15 {
				for range random.IntN(60) {
					var stamps []messenger.Stamp
					if random.IntN(3) == 0 {
						stamps = append(stamps, messenger.InOrder(strconv.Itoa(random.IntN(5))), messenger.Delay(pick(0, 30*ms)))
					}
					r.send([]string{"high", "low"}[random.IntN(2)], job{strconv.Itoa(sent), pick(0, 0, 0, 0, ms, ms, 80*ms)}, stamps...)
					sent++
				}
				r.sendRows(random.IntN(20))
				options := consumer.Options{Concurrency: 1 + random.IntN(4), Limit: random.IntN(50), TimeLimit: time.Second, Grace: ms}
				if random.IntN(2) == 0 {
					options.Transports = threeToOne
				}
				w := r.start(options)
				if random.IntN(3) == 0 {
					time.AfterFunc(pick(ms, 100*ms), w.interrupt)
				}
				for _, s := range []*spy{r.first, r.second} {
					s.set([]quirks{{}, {claimErr: errDown}, {settleErr: errDown}, {roundTrip: 3 * ms}, {silent: true}}[random.IntN(5)])
				}
				time.Sleep(pick(ms, 20*ms, 200*ms))
				r.first.set(quirks{})
				r.second.set(quirks{})
				r.Cleanup(func() {
					if w.wait(); options.Limit > 0 && w.result.Received > options.Limit {
						r.Errorf("seed %d: received %d with a limit of %d", seed, w.result.Received, options.Limit)
					}
				})
			}
			r.start(consumer.Options{TimeLimit: time.Minute}).wait()

			r.wantLeft(r.first, "high", 0)
			r.wantLeft(r.second, "low", 0)
			for i := range sent {
				if n := succeeded[strconv.Itoa(i)]; n != 1 {
					r.Fatalf("seed %d: message %d succeeded %d times", seed, i, n)
				}
			}
		}, twoStores)
	}
}
