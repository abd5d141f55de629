// Package brokers gives an app the stores for RabbitMQ and Redis, whose clients
// package app does not link. A binary built on package cli has them already.
//
//	a, err := app.Open(ctx, "config.yaml", brokers.Options()...)
package brokers

import (
	"sync"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/amqp"
	"github.com/messenger/messenger/transport/redis"
	"github.com/messenger/messenger/transport/serializer"
)

// Options open amqp://, amqps://, redis:// and rediss:// transports.
func Options() []app.Option {
	o := &opener{amqp: map[*app.App]*amqp.Stores{}, redis: map[*app.App]*redis.Stores{}}
	return []app.Option{
		app.WithStore("amqp", o.openAMQP), app.WithStore("amqps", o.openAMQP),
		app.WithStore("redis", o.openRedis), app.WithStore("rediss", o.openRedis),
	}
}

// An opener lets one app's transports on the same server share a store.
type opener struct {
	mu    sync.Mutex
	amqp  map[*app.App]*amqp.Stores
	redis map[*app.App]*redis.Stores
}

func (o *opener) openAMQP(a *app.App, t config.Transport) (transport.Store, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.amqp[a] == nil {
		o.amqp[a] = &amqp.Stores{}
	}
	return o.amqp[a].Open(queueOf(t))
}

func (o *opener) openRedis(a *app.App, t config.Transport) (transport.Store, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.redis[a] == nil {
		o.redis[a] = &redis.Stores{Lease: a.Config.Lease}
	}
	return o.redis[a].Open(queueOf(t))
}

func queueOf(t config.Transport) amqp.Queue {
	return amqp.Queue{Name: t.QueueName, DSN: t.DSN, Options: t.Options, Format: serializer.Format(t.Serializer)}
}
