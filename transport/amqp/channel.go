package amqp

import (
	"errors"
	"fmt"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// A channel is in confirm mode, and has one user at a time.
type channel struct {
	*amqp091.Channel
	conn *connection
	// returned gives a message that no queue took since it was last read, or nil.
	returned chan *amqp091.Return
	closed   chan *amqp091.Error
}

func (ch *channel) open() (err error) {
	if ch.Channel, err = ch.conn.Channel(); err != nil {
		return err
	}
	ch.closed = ch.NotifyClose(make(chan *amqp091.Error, 1))
	go ch.collect(ch.NotifyReturn(make(chan amqp091.Return)))
	return ch.Confirm(false)
}

// collect has a return before its confirm is read, because returns has no buffer.
func (ch *channel) collect(returns <-chan amqp091.Return) {
	defer close(ch.returned)
	var latest *amqp091.Return
	for {
		select {
		case r, open := <-returns:
			if !open {
				return
			}
			latest = &r
		case ch.returned <- latest:
			latest = nil
		}
	}
}

func (ch *channel) publish(parcels []parcel) error {
	if err := ch.pave(parcels); err != nil {
		return err
	}
	confirms := make([]*amqp091.DeferredConfirmation, len(parcels))
	for i := range parcels {
		const mandatory = true
		exchange, key := parcels[i].firstHop()
		var err error
		if confirms[i], err = ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, parcels[i].Publishing); err != nil {
			return ch.cause(err)
		}
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			return ch.cause(errors.New("a message was not confirmed; its queue may be full"))
		}
	}
	r, open := <-ch.returned
	switch {
	case !open: // a return may have gone with it
		return ch.cause(amqp091.ErrClosed)
	case r != nil:
		return fmt.Errorf("exchange %q has no queue for the routing key %q; correct the key, or bind a queue to it", r.Exchange, r.RoutingKey)
	}
	return nil
}

func (ch *channel) pave(parcels []parcel) error {
	paved := map[route]bool{}
	for i := range parcels {
		r := parcels[i].route
		if paved[r] {
			continue
		}
		paved[r] = true
		if err := ch.conn.prepare(ch.Channel, r.layout); err != nil {
			return err
		}
		if err := r.pave(ch.Channel); err != nil {
			return err
		}
	}
	return nil
}

// cause prefers the reason for which the channel was closed, if it was.
func (ch *channel) cause(err error) error {
	select {
	case reason := <-ch.closed:
		if reason != nil {
			return reason
		}
	default:
	}
	return err
}
