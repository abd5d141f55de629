package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
)

// endless is a store that costs next to nothing, so that the rest is what is measured.
type endless struct {
	transport.Store
	message transport.Message
}

type endlessLease struct {
	transport.Lease
	message transport.Message
}

func (endless) Abilities() transport.Ability             { return 0 }
func (e endless) Lease(transport.Worker) transport.Lease { return endlessLease{message: e.message} }

func (endlessLease) Keep(ctx context.Context, _ func(transport.Notice)) error {
	<-ctx.Done()
	return nil
}

func (l endlessLease) Claim(_ context.Context, claim transport.Claim) (transport.Claimed, error) {
	return transport.Claimed{Deliveries: slices.Repeat([]*transport.Delivery{{Message: l.message}}, claim.Count)}, nil
}

func (endlessLease) Settle(context.Context, []transport.Settlement) (transport.Settled, error) {
	return transport.Settled{}, nil
}

func BenchmarkNoOpDrain(b *testing.B) {
	body := fmt.Sprintf(`{"name":%q}`, strings.Repeat("x", 89))
	store := &endless{message: transport.Message{Queue: "async", Type: "job", Body: []byte(body)}}
	for _, concurrency := range []int{1, 100} {
		b.Run(fmt.Sprint("concurrency=", concurrency), func(b *testing.B) {
			bus, err := messenger.New(messenger.Options{Transports: []messenger.Transport{{Name: "async", Store: store, Timeout: time.Hour}}})
			if err != nil {
				b.Fatal(err)
			}
			messenger.Handle(bus, func(context.Context, job) error { return nil })
			b.ReportAllocs()
			result, err := consumer.Run(b.Context(), bus, consumer.Options{
				Transports: []consumer.Transport{{Name: "async"}}, Concurrency: concurrency, Limit: b.N, Logger: slog.New(slog.DiscardHandler),
			})
			if err != nil || result.Handled != b.N {
				b.Fatal(result, err)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
