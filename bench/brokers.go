package main

import (
	"context"

	"github.com/messenger/messenger/internal/testenv"
)

var drainRabbitMQ = brokerWorkload("rabbitmq", "RabbitMQ drain, no-ops", 100_000, func() (broker, string, error) {
	server, err := testenv.StartRabbitMQ()
	return server, "/%2f/" + brokerQueue, err
})

var drainRedis = brokerWorkload("redis", "Redis drain, no-ops", 300_000, func() (broker, string, error) {
	server, err := testenv.StartRedis(testenv.RedisOptions{Durable: true})
	return server, "/" + brokerQueue, err
})

const brokerQueue = "bench"

type broker interface {
	DSN() string
	Close() error
}

// brokerWorkload drains a new broker. We fill it for either contender, so both read the same bytes.
func brokerWorkload(name, title string, count int, start func() (server broker, path string, err error)) workload {
	return workload{
		name:    name,
		needs:   onBroker | consuming,
		metrics: []metric{{title: title, unit: perSecond, ratio: 0.8}},
		run: func(t *trial) []float64 {
			t.step(func() error {
				server, path, err := start()
				if err == nil {
					t.onEnd(server.Close)
					t.variation.Broker = server.DSN() + path
				}
				return err
			})
			drainer := t.contender
			t.contender = messengerContender
			b := fill(t, load{Count: t.scaled(count)})
			t.contender = drainer
			return b.rate(handling{})
		},
	}
}

func (q *messengerQueue) pendingOnBroker(ctx context.Context) (int, error) {
	t, _ := q.app.Bus.Transport(firstTransport)
	depths, err := t.Store.Depth(ctx, []string{t.Queue})
	if err != nil {
		return 0, err
	}
	return int(depths[0].Due + depths[0].Running), nil
}
