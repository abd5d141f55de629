package amqp

import (
	"errors"
	"fmt"
	"slices"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/serializer"
)

// A layout is one transport: an exchange, and the queues that we read behind it.
type layout struct {
	name   string
	format serializer.Format

	exchange         entity
	kind, defaultKey string
	queues           []queue
	autoSetup        bool

	delayExchange, delayPattern string
	delayArguments              amqp091.Table
}

// An entity is an exchange or a queue.
type entity struct {
	name                         string
	durable, passive, autoDelete bool
	arguments                    amqp091.Table
}

type queue struct {
	entity
	bindingKeys      []string
	bindingArguments amqp091.Table
}

func (l *layout) reads(name string) bool {
	return slices.ContainsFunc(l.queues, func(q queue) bool { return q.name == name })
}

// declare creates what is missing.
func (l *layout) declare(ch *amqp091.Channel) (err error) {
	e := l.exchange
	if e.name != "" && !e.passive {
		err = ch.ExchangeDeclare(e.name, l.kind, e.durable, e.autoDelete, false, false, e.arguments)
	}
	for _, q := range l.queues {
		if err == nil {
			err = q.declare(ch, e.name)
		}
	}
	if refusal, ok := errors.AsType[*amqp091.Error](err); ok && refusal.Code == amqp091.PreconditionFailed {
		return &transport.SetupError{Err: fmt.Errorf("transport %q differs from what the broker has (%s); "+
			"make its options match, or set auto_setup=false", l.name, refusal.Reason)}
	}
	return err
}

func (q queue) declare(ch *amqp091.Channel, exchange string) (err error) {
	if !q.passive {
		_, err = ch.QueueDeclare(q.name, q.durable, false, false, false, q.arguments)
	}
	for _, key := range q.bindingKeys {
		if err == nil && exchange != "" { // the nameless exchange reaches every queue as it is
			err = ch.QueueBind(q.name, key, exchange, false, q.bindingArguments)
		}
	}
	return err
}
