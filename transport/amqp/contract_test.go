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
	certificate := testenv.NewCertificate(t)
	broker := testenv.NewRabbitMQWithTLS(t, certificate)
	server := broker.DSN()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run("contract on "+kind+" queues", func(t *testing.T) {
			t.Parallel()
			transporttest.Run(t, func(t *testing.T) transport.Store { return openThree(t, server, kind) })
		})
	}
	for name, test := range map[string]func(*rig){
		"a routing key survives retries":        routingKeySurvivesRetries,
		"an unroutable message is an error":     unroutableIsAnError,
		"a fanout's retry goes to one queue":    retryGoesToOneQueue,
		"a header's copies are made once":       releaseIsNotCopiedAgain,
		"a batch of acks spares what is held":   acksSpareWhatIsHeld,
		"a worker holds only what it claimed":   holdsOnlyWhatItClaimed,
		"a queue that differs is not waited on": differingQueueIsASetupError,
		"a message travels over TLS":            func(r *rig) { travelsOverTLS(r, broker.TLSDSN(), certificate.File) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&rig{T: t, server: server, exchange: rand.Text()})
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
