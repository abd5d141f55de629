package amqp_test

import (
	"crypto/rand"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/amqp"
	"github.com/messenger/messenger/transport/transporttest"
)

// TestOnRabbitMQ has all that needs a broker, which takes seconds to start.
func TestOnRabbitMQ(t *testing.T) {
	server := testenv.NewRabbitMQ(t).DSN()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run("contract on "+kind+" queues", func(t *testing.T) {
			t.Parallel()
			transporttest.Run(t, func(t *testing.T) transport.Store { return openThree(t, server, kind) })
		})
	}
}

func openThree(t *testing.T, server, kind string) (store *amqp.Store) {
	var stores amqp.Stores
	for _, name := range []string{transporttest.High, transporttest.Low, transporttest.Failed} {
		exchange := name + rand.Text()
		var err error
		store, err = stores.Open(amqp.Queue{
			Name: name, DSN: server + "/%2f/" + exchange,
			Options: map[string]string{"queues[" + exchange + "][arguments][x-queue-type]": kind},
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() { store.Close() })
	return store
}
