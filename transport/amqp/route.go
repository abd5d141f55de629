package amqp

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
)

const (
	maxShortString = 255 // bytes of a name or routing key
	maxDelay       = 9 * 365 * 24 * time.Hour
	// delayQueueGrace is how long a delay queue outlives its last message. It
	// must be Messenger's, or the broker refuses to declare the same queue.
	delayQueueGrace = 10 * time.Second
)

// A route is the way of a message into a transport.
type route struct {
	*layout
	key    string
	direct bool  // key names a queue, and the other queues get no copy
	delay  int64 // in milliseconds
}

func (r route) finalExchange() string {
	if r.direct {
		return ""
	}
	return r.exchange.name
}

// firstHop is where to publish.
func (r route) firstHop() (exchange, key string) {
	if r.delay == 0 {
		return r.finalExchange(), r.key
	}
	name := strings.NewReplacer(
		"%delay%", strconv.FormatInt(r.delay, 10), "%exchange_name%", r.exchange.name, "%routing_key%", r.key,
	).Replace(r.delayPattern)
	if r.direct {
		return r.delayExchange, name + "_retry"
	}
	return r.delayExchange, name + "_delay"
}

// pave declares the queue that exists for this route alone, if any. A delay
// queue needs that before each use, which is what keeps it from expiring.
func (r route) pave(ch *amqp091.Channel) error {
	if r.direct && strings.HasSuffix(r.key, broker.Unreadable) {
		return queue{entity: entity{name: r.key, durable: true}}.declare(ch, "")
	}
	if r.delay == 0 {
		return nil
	}
	exchange, name := r.firstHop()
	if r.autoSetup && exchange != "" {
		if err := ch.ExchangeDeclare(exchange, amqp091.ExchangeDirect, true, false, false, false, nil); err != nil {
			return err
		}
	}
	arguments := amqp091.Table{
		"x-message-ttl": r.delay, "x-expires": r.delay + delayQueueGrace.Milliseconds(),
		"x-dead-letter-exchange": r.finalExchange(), "x-dead-letter-routing-key": r.key,
	}
	maps.Copy(arguments, r.delayArguments)
	return queue{entity: entity{name: name, durable: true, arguments: arguments}, bindingKeys: []string{name}}.declare(ch, exchange)
}

// check refuses what the broker would, and a delayed message that it may drop:
// it routes one only when the delay ends, with nobody left to tell.
func (r route) check() error {
	if _, key := r.firstHop(); len(key) > maxShortString || len(r.key) > maxShortString {
		return fmt.Errorf("the routing key %.40q... is too long: RabbitMQ allows it, and its delay queue's name, 255 bytes", r.key)
	}
	if r.delay > 0 && !r.direct && len(r.queues) > 0 && !slices.ContainsFunc(r.queues, r.reaches) {
		return fmt.Errorf("no queue of transport %q is bound to the routing key %q, so the message could be lost when its delay ends; "+
			"correct the key, or add it to a queue's binding_keys", r.name, r.key)
	}
	return nil
}

func (r route) reaches(q queue) bool {
	switch {
	case r.exchange.name == "":
		return q.name == r.key
	case r.kind == amqp091.ExchangeDirect:
		return slices.Contains(q.bindingKeys, r.key)
	case r.kind == amqp091.ExchangeTopic:
		return slices.ContainsFunc(q.bindingKeys, func(pattern string) bool { return transport.MatchesTopic(words(pattern), words(r.key)) })
	}
	return true
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// roundDelay rounds up to two digits, but by less than most. Each delay has a
// queue, so jitter would otherwise make one for every message.
func roundDelay(delay, most time.Duration) int64 {
	step := 10 * time.Millisecond
	for delay > 100*step && step < most {
		step *= 10
	}
	return (delay + step - 1).Truncate(step).Milliseconds()
}
