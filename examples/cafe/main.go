// Cafe is a worker binary with Go handlers in it: a program to copy. From this folder:
//
//	go build
//	./cafe dispatch coffee.order '{"size":"large"}'
//	./cafe supervise
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/cli"
)

// BrewCoffee is a customer's order. It travels as JSON under its type name.
type BrewCoffee struct {
	Size string `json:"size"`
}

func (BrewCoffee) MessageType() string { return "coffee.order" }

// WashCup is a chore, which config.yaml lets every order overtake.
type WashCup struct {
	Size string `json:"size"`
}

func (WashCup) MessageType() string { return "cafe.chore" }

func main() {
	cli.Main(func(_ context.Context, a *app.App) error {
		b := barista{bus: a.Bus, log: a.Logger}
		messenger.Handle(a.Bus, b.brew)
		messenger.Handle(a.Bus, b.wash)
		return nil
	})
}

type barista struct {
	bus *messenger.Bus
	log *slog.Logger
}

func (b barista) brew(ctx context.Context, order BrewCoffee) error {
	if order.Size != "small" && order.Size != "large" {
		return messenger.Permanent(fmt.Errorf("we have no %q cups", order.Size)) // a dead letter at once
	}
	if rand.N(4) == 0 {
		return errors.New("out of beans") // retried
	}
	b.log.Info("brewed a coffee", "size", order.Size)
	_, err := b.bus.Dispatch(ctx, WashCup(order), messenger.Delay(2*time.Second))
	return err
}

func (b barista) wash(_ context.Context, cup WashCup) error {
	b.log.Info("washed a cup", "size", cup.Size)
	return nil
}
