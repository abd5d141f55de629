package app

import (
	"cmp"
	"errors"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/transport"
)

// checkAbilities refuses each setting that its transport's store would ignore.
func checkAbilities(c *config.Config, opened stores) error {
	var errs []error
	for _, t := range c.Transports {
		store := opened[t.Name]
		if _, unknown := store.(*unusable); unknown {
			continue
		}
		for _, key := range unsupported(t, store) {
			errs = append(errs, problem(c, t, key, "%s:// does not support this; remove it, or remove the dsn for a queue in the database", t.Scheme()))
		}
		if target := expiryTarget(t); store != nil && expires(t) && opened[target] != store {
			errs = append(errs, problem(c, t, "on_expire", "expired messages cannot move to %q, which is in another store; name a transport of the same store", target))
		}
	}
	return errors.Join(errs...)
}

func unsupported(t config.Transport, store transport.Store) (keys []string) {
	for _, setting := range []struct {
		key   string
		set   bool
		needs transport.Ability
	}{
		{"delay", t.Delay > 0, 0},
		{"ttl", t.TTL > 0, transport.TTL},
		{"on_expire", t.OnExpire != "", transport.TTL},
		{"rate_limit", t.RateLimit != config.Rate{}, transport.Limits},
		{"max_concurrency", t.MaxConcurrency > 0, transport.Limits},
	} {
		if setting.set && (store == nil || !store.Abilities().Has(setting.needs)) {
			keys = append(keys, setting.key)
		}
	}
	if t.KeepHandled > 0 && t.DSN != "" {
		keys = append(keys, "keep_handled")
	}
	return keys
}

func expires(t config.Transport) bool { return t.TTL > 0 || t.OnExpire != "" }

func expiryTarget(t config.Transport) string { return cmp.Or(t.OnExpire, t.FailureTransport) }
