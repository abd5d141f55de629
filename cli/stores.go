package cli

import (
	"sync"

	"github.com/redis/go-redis/v9/logging"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/app/brokers"
)

// silenceRedis keeps the client from printing the faults that we log ourselves.
var silenceRedis = sync.OnceFunc(logging.Disable)

// storeOptions supplies the stores that package app does not link.
func storeOptions() []app.Option {
	silenceRedis()
	return brokers.Options()
}
