package amqp

import (
	"context"
	"slices"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

const (
	maxChannels = 64
	// Bounds on what is published before waiting for confirms.
	maxFlight      = 1000
	maxFlightBytes = 8 << 20
)

// A parcel is a message ready to publish.
type parcel struct {
	route
	amqp091.Publishing
}

// A publisher lends channels on a connection of its own: a broker that is short
// of memory stops reading from publishers, and acks must still get through.
type publisher struct {
	server server
	slots  chan struct{} // one is taken for each channel in use

	turn chan struct{} // a lock for what follows, which a caller can give up on
	conn *connection
	idle []*channel
}

func newPublisher(s server) *publisher {
	return &publisher{server: s, slots: make(chan struct{}, maxChannels), turn: make(chan struct{}, 1)}
}

// publish returns once the broker has confirmed that a queue holds each parcel.
func (p *publisher) publish(ctx context.Context, parcels []parcel) error {
	for len(parcels) > 0 {
		flight := nextFlight(parcels)
		if err := p.with(ctx, func(ch *channel) error { return ch.publish(flight) }); err != nil {
			return err
		}
		parcels = parcels[len(flight):]
	}
	return nil
}

// nextFlight also ends at a few routes, as each may have a queue to declare.
func nextFlight(parcels []parcel) []parcel {
	const maxRoutes = 16
	bytes, routes := 0, map[route]bool{}
	for i := range parcels {
		if i == maxFlight || bytes >= maxFlightBytes || len(routes) == maxRoutes {
			return parcels[:i]
		}
		if bytes += len(parcels[i].Body); parcels[i].delay > 0 {
			routes[parcels[i].route] = true
		}
	}
	return parcels
}

func (p *publisher) with(ctx context.Context, use func(*channel) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := enter(ctx, p.slots); err != nil {
		return err
	}
	defer func() { <-p.slots }()
	ch, err := p.borrow(ctx)
	if err != nil {
		return err
	}
	err = ch.conn.call(ctx, func() error {
		err := use(ch)
		if err != nil {
			ch.conn.declared.Clear() // someone may have deleted a queue
			ch.Close()
		}
		return err
	})
	if err == nil {
		p.turn <- struct{}{}
		p.idle = append(p.idle, ch)
		<-p.turn
	}
	return err
}

func enter(ctx context.Context, gate chan<- struct{}) error {
	select {
	case gate <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *publisher) borrow(ctx context.Context) (ch *channel, err error) {
	if err := enter(ctx, p.turn); err != nil {
		return nil, err
	}
	defer func() { <-p.turn }()
	p.idle = slices.DeleteFunc(p.idle, func(ch *channel) bool { return ch.IsClosed() })
	if last := len(p.idle) - 1; last >= 0 {
		ch, p.idle = p.idle[last], p.idle[:last]
		return ch, nil
	}
	if p.conn == nil || p.conn.IsClosed() {
		if p.conn, err = p.server.connect(ctx); err != nil {
			return nil, err
		}
	}
	ch = &channel{conn: p.conn, returned: make(chan *amqp091.Return)}
	return ch, p.conn.call(ctx, ch.open)
}

func (p *publisher) close() {
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	if p.conn != nil {
		p.conn.close()
	}
}
