package cafe

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/clock"
)

// rushEvery is the time from one rush of customers to the next.
const rushEvery = 5 * time.Minute

var (
	drinks = []string{"espresso", "latte", "cappuccino", "mocha", "flat white", "cortado"}
	tasks  = []string{"wipe the tables", "sweep the floor", "wash the cups"}
)

// PrepareToTrade changes the config for [Cafe.Trade], which is watched and not told.
func (c *Cafe) PrepareToTrade() {
	for i := range c.Config.Transports {
		c.Config.Transports[i].KeepHandled = time.Hour
	}
	c.Config.Pools[0].Limit = 20 * shift
}

// Trade dispatches the story's messages, and then orders and chores by chance until ctx ends.
func (c *Cafe) Trade(ctx context.Context, bus *messenger.Bus) error {
	go func() { _, _ = io.Copy(io.Discard, c.reports) }() // until Close, or a full pipe would stop the baristas
	for _, act := range story {
		if _, err := messenger.DispatchAll(ctx, bus, act.messages, act.stamps...); err != nil {
			return err
		}
	}
	for clock.Sleep(ctx, c.nextCustomer()) {
		if _, err := bus.Dispatch(ctx, byChance()); err != nil {
			return err
		}
	}
	return nil
}

// nextCustomer comes about as fast as one barista works during a rush, and slower between.
func (c *Cafe) nextCustomer() time.Duration {
	lull := 1 - math.Cos(2*math.Pi*float64(time.Since(c.opened))/float64(rushEvery))
	return time.Duration(rand.ExpFloat64() * (1.1 + lull) * float64(workTime))
}

func byChance() *messenger.Envelope {
	order := Order{Drink: drinks[rand.N(len(drinks))], Customer: fmt.Sprintf("table %d", 1+rand.N(12))}
	switch percent := rand.N(100); {
	case percent < 15:
		task := tasks[rand.N(len(tasks))]
		return messenger.Wrap(Chore{task}, messenger.LatestOnly(task))
	case percent < 20:
		return messenger.Wrap(order, messenger.Delay(30*time.Second))
	case percent < 26:
		order.Refills = 1
	case percent < 27:
		order.Drink, order.Refills = "decaf", maxRetries+1
	}
	return messenger.Wrap(order, messenger.InOrder(order.Customer))
}
