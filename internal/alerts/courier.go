package alerts

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const deliveryTimeout = time.Minute

// A courier delivers one destination's alerts. It has a bus of its own, which no
// route, middleware or count of the application's sees, and it holds a lease only
// while there is something to deliver.
type courier struct {
	*Destination
	bus  *messenger.Bus
	log  *slog.Logger
	bell chan struct{}
}

func newCourier(d *Destination, store *sqlqueue.Store, log *slog.Logger) *courier {
	retry := messenger.Backoff{MaxRetries: messenger.Unlimited, Delay: time.Second, Multiplier: 2, MaxDelay: 10 * time.Minute, Jitter: 0.1}
	bus, _ := messenger.New(messenger.Options{Transports: []messenger.Transport{ // nothing here can be wrong
		{Name: d.queue(), Store: store, Retry: retry, Timeout: deliveryTimeout},
	}})
	c := &courier{Destination: d, bus: bus, log: log.With("to", d.Name), bell: make(chan struct{}, 1)}
	messenger.HandleRaw(bus, messageType, c.deliver)
	bus.Observe(c.report)
	return c
}

// ringCouriers also finds the retries that are due, and what other hosts raised and left.
func (w *Watch) ringCouriers(ctx context.Context) error {
	var queues []string
	for _, c := range w.couriers {
		queues = append(queues, c.queue())
	}
	due, err := w.Store.DueAlerts(ctx, queues)
	for _, c := range w.couriers {
		if slices.Contains(due, c.queue()) && len(c.bell) == 0 {
			c.bell <- struct{}{}
		}
	}
	return err
}

// run answers the bell until the watch has ended, and its last ring too.
func (c *courier) run(ctx context.Context, watching <-chan struct{}) {
	for {
		select {
		case <-c.bell:
			c.drain(ctx)
		case <-watching:
			if len(c.bell) == 0 {
				return
			}
		}
	}
}

func (c *courier) drain(ctx context.Context) {
	_, err := consumer.Run(ctx, c.bus, consumer.Options{
		Transports: []consumer.Transport{{Name: c.queue()}}, StopWhenEmpty: true, Grace: -1,
		Worker: transport.Worker{Pool: sqlqueue.Alerts}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		c.log.Error("cannot deliver alerts", "error", err)
	}
}

// deliver retries even a permanent failure, such as a wrong URL: a corrected config mends it.
func (c *courier) deliver(ctx context.Context, e *messenger.Envelope) error {
	err := c.Handle(ctx, e)
	if advice, ok := errors.AsType[*messenger.Advice](err); ok && advice.Kind == messenger.AdviseDead {
		return errors.New(err.Error())
	}
	return err
}

func (c *courier) report(_ context.Context, event messenger.Event) {
	switch event.Kind { //nolint:exhaustive // the rest is no news
	case messenger.MessageHandled:
		c.log.Info("alert sent", "id", event.Envelope.ID())
	case messenger.MessageFailed:
		c.log.Error("cannot send an alert", "id", event.Envelope.ID(), "error", event.Err, "retry_in", event.Delay.Round(time.Second))
	}
}
