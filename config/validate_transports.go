package config

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

func (v *validator) checkTransports() {
	type queue struct{ dsn, options, name string }
	owners := map[queue]string{}
	names := map[string]bool{}
	v.checkQueue("failure_transport", v.config.FailureTransport)
	for _, t := range v.config.Transports {
		at := child("transports", t.Name)
		v.checkWord(at, t.Name)
		v.checkUnique(at, t.Name, names)
		if len(t.Unresolved) > 0 {
			continue
		}
		q := queue{t.DSN, fmt.Sprint(t.Options), t.QueueName}
		if owner, taken := owners[q]; taken && owner != t.Name {
			v.fail(child(at, "queue_name"), "%q is also the queue of transport %q; give each its own", shown(t.QueueName), shown(owner))
		}
		owners[q] = t.Name
		v.checkStore(at, t)
		v.checkLimits(at, t)
		v.checkFailure(at, t)
		v.checkExpiry(at, t)
	}
}

// checkStore accepts any scheme that may be a store's: the program that opens it knows which it has.
func (v *validator) checkStore(at string, t Transport) {
	if t.QueueName != t.Name {
		v.checkName(child(at, "queue_name"), t.QueueName)
	}
	switch scheme := schemeOf(t.DSN); {
	case t.DSN == "", scheme == "sync", scheme == "in-memory":
		v.refuse(at, "is only for a doctrine://, amqp:// or redis:// transport; set dsn, or remove it",
			map[string]bool{"serializer": t.Serializer != "", "options": len(t.Options) > 0})
	case scheme == "":
		v.fail(child(at, "dsn"), "not a DSN; start it with sync://, in-memory://, doctrine://, amqp:// or redis://, or leave it out for a queue in the database")
	case slices.Contains([]string{"sqlite", "postgres", "postgresql", "mysql"}, scheme):
		v.fail(child(at, "dsn"), "a transport has no database of its own; put this URL in the top-level database key")
	case t.Serializer != "":
		v.checkOneOf(child(at, "serializer"), t.Serializer, "json", "php")
	}
}

func (v *validator) checkLimits(at string, t Transport) {
	v.checkRetryStrategy(at, t.RetryStrategy, v.config.RetryStrategy)
	v.checkTimeout(at, t.Timeout)
	notNegative(v, at, map[string]int{"max_crashes": t.MaxCrashes, "max_concurrency": t.MaxConcurrency})
	notNegative(v, at, map[string]time.Duration{"keep_handled": t.KeepHandled, "delay": t.Delay, "ttl": t.TTL})
	if r := t.RateLimit; r != (Rate{}) && (r.Limit < 1 || r.Interval < 0 || r.Burst < 0) {
		v.fail(child(at, "rate_limit"), "needs a limit, an interval and a burst above zero; write it as in {limit: 5, interval: 1s}")
	}
}

func (v *validator) checkFailure(section string, t Transport) {
	at := child(section, "failure_transport")
	if t.FailureTransport == t.Name {
		usedByAnother := slices.ContainsFunc(v.config.Transports, func(other Transport) bool {
			return other.Name != t.Name && other.FailureTransport == t.Name
		})
		if !usedByAnother && t.Name != v.config.FailureTransport && !v.config.isImported(t.Name) {
			v.fail(at, "a transport cannot hold its own dead letters; name another")
		}
		return
	}
	if t.FailureTransport != v.config.FailureTransport {
		v.checkQueue(at, t.FailureTransport)
	}
	v.checkNoLoop(at, t.Name, func(t *Transport) string { return t.FailureTransport })
}

func (v *validator) checkExpiry(section string, t Transport) {
	at := child(section, "on_expire")
	switch {
	case v.config.IsFailureTransport(t.Name):
		v.refuse(section, "dead letters are kept until someone acts, so a failure transport cannot have this; remove it",
			map[string]bool{"ttl": t.TTL != 0, "on_expire": t.OnExpire != ""})
	case t.OnExpire == t.Name:
		v.fail(at, "an expired message must leave its transport; name another")
	case t.OnExpire != "":
		v.checkQueue(at, t.OnExpire)
		v.checkNoLoop(at, t.Name, func(t *Transport) string { return t.OnExpire })
	}
}

// checkNoLoop follows next from start. Of a loop's members, the first by name reports it.
func (v *validator) checkNoLoop(at, start string, next func(*Transport) string) {
	trail := []string{shown(start)}
	for name := next(v.transports[start]); name >= start && len(trail) <= len(v.transports); {
		t := v.transports[name]
		if t == nil || next(t) == name {
			return
		}
		if trail = append(trail, shown(name)); name == start {
			v.fail(at, "messages would go round for ever (%s); break the loop", strings.Join(trail, " -> "))
			return
		}
		name = next(t)
	}
}
