package messenger_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport/memory"
)

type BrewCoffee struct {
	Size string `json:"size"`
}

func (BrewCoffee) MessageType() string { return "coffee.order" }

// SyncUser brings its own key, so that no caller can forget it.
type SyncUser struct {
	ID      string
	Version int
}

func (SyncUser) MessageType() string { return "user.sync" }

func (m SyncUser) MessageStamps() []messenger.Stamp {
	return []messenger.Stamp{messenger.LatestOnly("user-" + m.ID)}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// queuedBus sends every message to a transport in memory.
func queuedBus() *messenger.Bus {
	store := memory.New(memory.Options{})
	bus, err := messenger.New(messenger.Options{
		Transports: []messenger.Transport{{Name: "async", Store: store, Failure: "failed"}, {Name: "failed", Store: store}},
		Routes:     []messenger.Route{{Type: "*", Transports: []string{"async"}}},
	})
	check(err)
	return bus
}

// drain is a worker that stops once nothing is due.
func drain(bus *messenger.Bus) {
	_, err := consumer.Run(context.Background(), bus, consumer.Options{
		Transports: []consumer.Transport{{Name: "async"}}, StopWhenEmpty: true, Logger: slog.New(slog.DiscardHandler),
	})
	check(err)
}

func Example() {
	bus := queuedBus()
	messenger.Handle(bus, func(_ context.Context, m BrewCoffee) error {
		fmt.Println("brewing a", m.Size, "coffee")
		return nil
	})

	envelope, err := bus.Dispatch(context.Background(), BrewCoffee{Size: "large"})
	check(err)
	fmt.Println("sent to", envelope.Sent[0].Transport, "as", envelope.ID())
	drain(bus)
	// Output:
	// sent to async as 1
	// brewing a large coffee
}

// A message with no route is handled at once.
func ExampleHandleWithResult() {
	bus, err := messenger.New(messenger.Options{})
	check(err)
	messenger.HandleWithResult(bus, func(_ context.Context, m BrewCoffee) (string, error) {
		return "one " + m.Size + " coffee", nil
	})

	envelope, err := bus.Dispatch(context.Background(), BrewCoffee{Size: "small"})
	check(err)
	fmt.Println(messenger.ResultOf[string](envelope))
	// Output: one small coffee true
}

func ExampleHandleBatch() {
	bus := queuedBus()
	messenger.HandleBatch(bus, 2, time.Second, func(_ context.Context, orders []BrewCoffee) []error {
		fmt.Println(orders)
		return nil
	})

	_, err := messenger.DispatchAll(context.Background(), bus, []BrewCoffee{{"small"}, {"large"}, {"medium"}})
	check(err)
	drain(bus)
	// Output:
	// [{small} {large}]
	// [{medium}]
}

func ExampleLatestOnly() {
	bus := queuedBus()
	messenger.Handle(bus, func(_ context.Context, m SyncUser) error {
		fmt.Println("syncing user", m.ID, "at version", m.Version)
		return nil
	})

	_, err := messenger.DispatchAll(context.Background(), bus, []SyncUser{{"7", 1}, {"8", 1}, {"7", 2}})
	check(err)
	drain(bus)
	// Output:
	// syncing user 8 at version 1
	// syncing user 7 at version 2
}

func ExamplePermanent() {
	bus := queuedBus()
	messenger.Handle(bus, func(_ context.Context, m BrewCoffee) error {
		return messenger.Permanent(errors.New("there is no size " + m.Size))
	})
	bus.Observe(func(_ context.Context, event messenger.Event) {
		if event.Kind == messenger.MessageDead {
			fmt.Println("dead after attempt", event.Envelope.Attempt(), "because", event.Err)
		}
	})

	_, err := bus.Dispatch(context.Background(), BrewCoffee{Size: "bucket"})
	check(err)
	drain(bus)
	// Output: dead after attempt 1 because there is no size bucket
}

type Table struct{ Number int }

func (Table) StampName() string { return "table" }

func ExampleStampOf() {
	bus := queuedBus()
	messenger.Handle(bus, func(ctx context.Context, m BrewCoffee) error {
		table, _ := messenger.StampOf[Table](messenger.EnvelopeFrom(ctx))
		fmt.Println("a", m.Size, "coffee for table", table.Number)
		return nil
	})

	_, err := bus.Dispatch(context.Background(), BrewCoffee{Size: "small"}, Table{4})
	check(err)
	drain(bus)
	// Output: a small coffee for table 4
}

func ExampleBackoff() {
	backoff := messenger.Backoff{MaxRetries: 3, Delay: time.Second, Multiplier: 10, MaxDelay: time.Minute}
	for failures := 1; failures <= 4; failures++ {
		fmt.Println(backoff.Retry(failures, nil))
	}
	// Output:
	// 1s true
	// 10s true
	// 1m0s true
	// 0s false
}
