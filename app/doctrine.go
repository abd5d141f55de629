package app

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/internal/symfony"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/doctrine"
	"github.com/messenger/messenger/transport/serializer"
)

const doctrineScheme = "doctrine"

var doctrineOptions = append([]string{"url", "table_name", "queue_name", "redeliver_timeout", "auto_setup", "timezone"}, symfony.PollingOptions...)

// A doctrineTable is what the transports of one store have in common.
type doctrineTable struct {
	url, name, timezone string
	manualSetup         bool
}

// doctrineStores opens one store for each table.
type doctrineStores map[doctrineTable]*doctrine.Store

func (opened doctrineStores) open(a *App, t config.Transport) (transport.Store, error) {
	table, _, err := readDoctrine(a.Config, t)
	if err != nil {
		return nil, err
	}
	if opened[table] != nil {
		return opened[table], nil
	}
	zone, err := time.LoadLocation(table.timezone)
	if err != nil {
		return nil, fmt.Errorf("the timezone %.60q is unknown; write one such as Europe/Amsterdam", table.timezone)
	}
	options := doctrine.Options{
		Table: table.name, Timezone: zone, ManualSetup: table.manualSetup,
		Lease: a.Config.Lease, Queues: doctrineQueues(a.Config, table), Log: a.Logger,
	}
	if opened[table], err = doctrine.Open(table.url, options); err != nil {
		return nil, err
	}
	return opened[table], nil
}

func doctrineQueues(c *config.Config, table doctrineTable) map[string]doctrine.Queue {
	queues := map[string]doctrine.Queue{}
	for _, t := range c.Transports {
		if t.Scheme() != doctrineScheme || t.Unresolved.Err() != nil {
			continue
		}
		if its, queue, err := readDoctrine(c, t); err == nil && its == table {
			queues[t.QueueName] = queue
		}
	}
	return queues
}

func readDoctrine(c *config.Config, t config.Transport) (table doctrineTable, queue doctrine.Queue, err error) {
	options := map[string]string{"table_name": "messenger_messages", "redeliver_timeout": "3600", "auto_setup": "true", "timezone": "UTC"}
	maps.Copy(options, t.Options)
	if _, err := symfony.MoveQuery(t.DSN, options); err != nil {
		return table, queue, err
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if !slices.Contains(doctrineOptions, name) {
			return table, queue, fmt.Errorf("the option %.40q is unknown; %s", name, suggest.Hint(name, doctrineOptions))
		}
	}
	seconds, err := strconv.ParseUint(options["redeliver_timeout"], 10, 32)
	if err != nil || seconds == 0 {
		return table, queue, errors.New("the option redeliver_timeout is not a number of seconds from 1 up")
	}
	queue = doctrine.Queue{Name: options["queue_name"], Format: serializer.Format(t.Serializer), RedeliverTimeout: time.Duration(seconds) * time.Second}
	table = doctrineTable{name: options["table_name"], timezone: options["timezone"], manualSetup: !symfony.IsTrue(options["auto_setup"])}
	table.url, err = doctrineURL(c, options["url"], table.name)
	return table, queue, err
}

func doctrineURL(c *config.Config, url, table string) (string, error) {
	if url == "" {
		return "", errors.New("doctrine:// names a connection of a Symfony project; set symfony to the project's path, or the option url to its database")
	}
	if path, ok := strings.CutPrefix(url, "sqlite://"); ok && path != "" && !filepath.IsAbs(path) {
		url = "sqlite://" + filepath.Join(c.Dir, path)
	}
	ownSchema := cmp.Or(c.Schema, "public") != "public" && !strings.HasPrefix(url, "sqlite://")
	if table == "messenger_messages" && placeOf(url) == placeOf(c.Database) && !ownSchema {
		return "", errors.New("Symfony's table would be the worker's own messenger_messages; " + //nolint:staticcheck // a name
			"set schema (PostgreSQL only) or another database for the worker's tables")
	}
	return url, nil
}

// placeOf returns the part of a database's address that says where it is.
func placeOf(url string) string {
	_, place, _ := strings.Cut(url, "://")
	place, _, _ = strings.Cut(place, "?")
	return place[strings.LastIndexByte(place, '@')+1:]
}

// forPHP is why only PHP can use a transport, which is no fault in the system.
type forPHP struct{ error }

func (forPHP) Unwrap() error { return errors.ErrUnsupported }

// SymfonyTables returns the stores of the doctrine:// transports, each once.
func (a *App) SymfonyTables() (tables []*doctrine.Store) {
	for _, t := range a.Bus.Transports() {
		if store, ok := t.Store.(*doctrine.Store); ok && !slices.Contains(tables, store) {
			tables = append(tables, store)
		}
	}
	return tables
}
