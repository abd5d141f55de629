package redis_test

import (
	"crypto/rand"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/redis"
	"github.com/messenger/messenger/transport/transporttest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, testenv.RedisOptions{}).DSN()
	for _, options := range []string{"delete_after_ack=true", "delete_after_ack=false&serializer=0"} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			transporttest.Run(t, func(t *testing.T) transport.Store { return openThree(t, server, options) })
		})
	}
}

func openThree(t *testing.T, server, options string) (store *redis.Store) {
	var stores redis.Stores
	for _, name := range []string{transporttest.High, transporttest.Low, transporttest.Failed} {
		var err error
		if store, err = stores.Open(redis.Queue{Name: name, DSN: server + "/" + name + rand.Text() + "?" + options}); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() { store.Close() })
	return store
}
