// Package doctrine shares Symfony Messenger's own table, on PostgreSQL or
// SQLite, with PHP's producers and workers. It never alters the table.
//
// A message's life is in send.go, claim.go and settle.go. cursor.go steps over
// the rows that are PHP's, and mark.go and keep.go tell whose a claimed row is.
package doctrine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
	"github.com/messenger/messenger/transport/serializer"
)

// Options adjust a store. The zero value has Symfony's defaults.
type Options struct {
	// Table is Symfony's table_name, with or without a schema.
	Table string
	// Timezone is that of the table's times. It defaults to UTC, which Symfony
	// writes from 6.3 on; before that it wrote PHP's date.timezone.
	Timezone *time.Location
	// ManualSetup is auto_setup: false. A missing table is then left to [Store.Migrate].
	ManualSetup bool
	// Lease is how long one of our workers may be silent before others of ours
	// take its messages. It defaults to 15 s.
	Lease time.Duration
	// Queues describes the queues by our names for them, which are those of
	// Symfony's transports. One that is not listed has the defaults.
	Queues map[string]Queue

	Log *slog.Logger
}

// A Queue is one of Symfony's transports.
type Queue struct {
	// Name is its queue_name. It defaults to our name for it.
	Name   string
	Format serializer.Format
	// RedeliverTimeout is how long a claim lasts that is not kept alive. It defaults to an hour.
	RedeliverTimeout time.Duration
}

// A Store is a [transport.Store] on one table.
type Store struct {
	db      sqldb.DB
	options Options
	table   table
	sql     *statements
	exists  atomic.Bool
}

// Open returns the store at a postgres:// or sqlite:// address. It connects on first use.
func Open(dsn string, options Options) (*Store, error) {
	options.Table = cmp.Or(options.Table, "messenger_messages")
	options.Timezone = cmp.Or(options.Timezone, time.UTC)
	options.Lease = max(cmp.Or(options.Lease, 15*time.Second), minLease)
	options.Log = cmp.Or(options.Log, slog.Default())
	table, err := parseTable(options.Table)
	if err != nil {
		return nil, err
	}
	db, err := sqldb.Open(dsn, sqldb.Options{Foreign: true, Log: options.Log})
	if err != nil {
		return nil, err
	}
	return &Store{db: db, options: options, table: table, sql: statementsFor(table.quoted())}, nil
}

// Abilities implements [transport.Store].
func (s *Store) Abilities() transport.Ability { return transport.Atomic | transport.Fencing }

// String names the table and its database, without the password.
func (s *Store) String() string { return fmt.Sprintf("table %s of %s", s.options.Table, s.db) }

// Close closes the store's connections.
func (s *Store) Close() error { return s.db.Close() }

// Depth implements [transport.Store]. It counts PHP's messages too.
func (s *Store) Depth(ctx context.Context, queues []string) ([]transport.Depth, error) {
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	now := time.Now()
	depths := make([]transport.Depth, len(queues))
	for i, name := range queues {
		d := &depths[i]
		var oldest string
		if err := s.db.Read(ctx, s.sql.depth.With(s.about(name, now)).Into(&d.Due, &d.Delayed, &d.Running, &oldest)); err != nil {
			return nil, err
		}
		d.Queue = name
		if since := s.parseTime(oldest); !since.IsZero() {
			d.Oldest = now.Sub(since)
		}
	}
	return depths, nil
}

func (s *Store) queue(name string) Queue {
	q := s.options.Queues[name]
	q.Name, q.RedeliverTimeout = cmp.Or(q.Name, name), cmp.Or(q.RedeliverTimeout, time.Hour)
	return q
}

// about returns the arguments that say which rows of a queue are free.
func (s *Store) about(name string, now time.Time) sqldb.Args {
	q := s.queue(name)
	return sqldb.Args{"queue": q.Name, "clock": s.formatTime(now), "abandoned": s.formatTime(now.Add(-q.RedeliverTimeout))}
}

// formatTime gives whole seconds and no zone, by this host's clock, as PHP does.
func (s *Store) formatTime(t time.Time) string { return t.In(s.options.Timezone).Format(time.DateTime) }

// parseTime returns the zero time for text in any other form.
func (s *Store) parseTime(text string) time.Time {
	t, _ := time.ParseInLocation(time.DateTime, text[:min(len(text), len(time.DateTime))], s.options.Timezone)
	return t
}

// dueTime rounds up, so that no delay ends early.
func (s *Store) dueTime(now, due time.Time) string {
	if !due.After(now) {
		return s.formatTime(now)
	}
	return s.formatTime(due.Add(time.Second - 1))
}
