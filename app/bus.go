package app

import (
	"github.com/messenger/messenger"
	"github.com/messenger/messenger/config"
)

func newBus(c *config.Config, opened stores) (*messenger.Bus, error) {
	var options messenger.Options
	for _, t := range c.Transports {
		rules := messenger.Transport{
			Name: t.Name, Store: opened[t.Name], Queue: t.QueueName, Delay: t.Delay, TTL: t.TTL,
			Retry: backoff(t.RetryStrategy), Timeout: max(t.Timeout, 0), MaxCrashes: t.MaxCrashes,
		}
		if t.FailureTransport != t.Name {
			rules.Failure = t.FailureTransport
		}
		options.Transports = append(options.Transports, rules)
	}
	for _, route := range c.Routes {
		options.Routes = append(options.Routes, messenger.Route{Type: route.Pattern, Transports: route.Transports})
	}
	return messenger.New(options)
}

// backoff takes a strategy in which no field is nil.
func backoff(s config.RetryStrategy) messenger.Backoff {
	return messenger.Backoff{
		MaxRetries: *s.MaxRetries, Delay: *s.Delay, Multiplier: *s.Multiplier, MaxDelay: *s.MaxDelay, Jitter: *s.Jitter,
	}
}
