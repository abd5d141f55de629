package config_test

import (
	"fmt"

	"github.com/messenger/messenger/config"
)

func ExampleConfig_Prepare() {
	c := &config.Config{
		Database:      "postgres://localhost/shop",
		RetryStrategy: config.RetryStrategy{MaxRetries: new(3)},
		Transports:    []config.Transport{{Name: "async"}},
		Routes:        []config.Route{{Pattern: "*", Transports: []string{"async"}}},
	}
	err := c.Prepare()
	fmt.Println(err, c.TransportNames(), *c.Transports[0].RetryStrategy.MaxRetries, c.Lease)
	// Output: <nil> [async failed] 3 15s
}
