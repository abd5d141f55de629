package app

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const (
	syncScheme   = "sync"
	memoryScheme = "in-memory"
)

// A StoreOpener returns the store of one transport, without connecting to it.
// Transports that share a store get the same value. A store that is an
// [io.Closer] is closed with the app.
type StoreOpener func(a *App, t config.Transport) (transport.Store, error)

// stores maps each transport's name to its store, which is nil for sync://.
type stores map[string]transport.Store

func (a *App) openDatabase(ctx context.Context, s *settings) (err error) {
	options := sqlqueue.Options{
		Schema: a.Config.Schema, Lease: a.Config.Lease, Queues: queueRules(a.Config),
		Failure:     queueOf(a.Config, a.Config.FailureTransport),
		ManualSetup: a.Config.NoAutoSetup, MustExist: s.mustExist, Log: a.Logger,
	}
	switch {
	case s.pool != nil:
		a.Store = sqlqueue.OnPool(s.pool, options)
	case s.db != nil:
		a.Store, err = sqlqueue.OnDB(ctx, s.db, options)
	case a.Config.DatabaseUnresolved.Err() != nil:
		err = a.Config.DatabaseUnresolved.Err()
	default:
		if _, isFile := a.Config.SQLiteFile(); isFile && options.ManualSetup && !options.MustExist {
			a.fileAwaitsMigrate, options.MustExist = true, true
		}
		a.Store, err = sqlqueue.Open(a.Config.Database, options)
	}
	if err == nil {
		a.closers = append(a.closers, a.Store)
	}
	return err
}

func queueRules(c *config.Config) map[string]sqlqueue.Rules {
	rules := map[string]sqlqueue.Rules{}
	for _, t := range c.Transports {
		if t.DSN == "" && t.Unresolved.Err() == nil {
			rules[t.QueueName] = sqlqueue.Rules{
				Rate: sqlqueue.Rate(t.RateLimit), MaxConcurrency: t.MaxConcurrency, KeepHandled: t.KeepHandled,
				TTL: t.TTL, OnExpire: queueOf(c, t.OnExpire), Failure: queueOf(c, t.FailureTransport),
			}
		}
	}
	return rules
}

func queueOf(c *config.Config, name string) string {
	t, _ := c.Transport(name)
	return t.QueueName
}

func (a *App) openStores(s *settings) (stores, error) {
	opened := stores{}
	inMemory := newMemoryStore(a.Config)
	for _, t := range a.Config.Transports {
		switch scheme := t.Scheme(); {
		case a.Config.IsForPHP(t.Name):
			opened[t.Name] = &unusable{forPHP{t.Unresolved.Err()}}
		case t.Unresolved.Err() != nil:
			opened[t.Name] = &unusable{t.Unresolved.Err()}
		case scheme == "":
			opened[t.Name] = a.Store
		case scheme == syncScheme:
			opened[t.Name] = nil
		case scheme == memoryScheme:
			opened[t.Name] = inMemory
		case s.openers[scheme] == nil:
			opened[t.Name] = &unusable{problem(a.Config, t, "dsn",
				"this program has no store for %.20s://; correct the dsn, or for RabbitMQ and Redis pass brokers.Options()... from package app/brokers to app.Open", scheme)}
		default:
			store, err := s.openers[scheme](a, t)
			if err != nil {
				return nil, problem(a.Config, t, "dsn", "%v", err)
			}
			a.closeOnce(store)
			opened[t.Name] = store
		}
	}
	return opened, nil
}

func newMemoryStore(c *config.Config) *memory.Store {
	byQueue := map[string]config.Transport{}
	for _, t := range c.Transports {
		if t.Scheme() == memoryScheme {
			byQueue[t.QueueName] = t
		}
	}
	return memory.New(memory.Options{OnExpire: func(queue string) (target string, dead bool) {
		t := byQueue[queue]
		return queueOf(c, expiryTarget(t)), t.OnExpire == ""
	}})
}

func (a *App) closeOnce(store transport.Store) {
	if closer, ok := store.(io.Closer); ok && !slices.Contains(a.closers, closer) {
		a.closers = append(a.closers, closer)
	}
}

func problem(c *config.Config, t config.Transport, key, format string, args ...any) error {
	return config.Problem{File: c.Path, Setting: "transports." + t.Name + "." + key, Message: fmt.Sprintf(format, args...)}
}
