// Package sqlqueue keeps messages in the table messenger_messages, on PostgreSQL
// or SQLite. One table holds many transports, told apart by queue_name.
//
// A message's life is in send.go, claim.go and settle.go. Each file's name starts
// with its subject, so a listing groups them:
//
//	send      inserting, and sharing a commit
//	claim     taking due rows, within limits and from a cursor
//	settle    ending a claim
//	keys      making messages take turns
//	lease     renewing, and freeing the messages of dead workers
//	wake      telling idle workers of new rows
//	tx        working inside an application's transaction
//	upkeep    expiring, repairing and pruning
//	operate   what operators see and do
//	fleet     what hosts share beside messages: locks, schedules, rates, idempotency keys, alerts, counters
//
// setup.go makes the tables. row.go, move.go and remove.go serve several subjects.
package sqlqueue

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

type (
	statement = sqldb.Statement
	step      = sqldb.Step
	args      = sqldb.Args
)

// Options adjust a store. The zero value is ready for use.
type Options struct {
	// Schema holds the tables on PostgreSQL. It defaults to public.
	Schema string
	// Lease is how long a worker may be silent before its messages go to
	// others. It defaults to 15 s.
	Lease time.Duration
	// Queues gives the rules of those queues that have any.
	Queues map[string]Rules
	// Failure takes the expired messages of queues whose rules name no failure
	// queue. It defaults to failed.
	Failure string

	// ManualSetup leaves the tables to [Store.Migrate].
	ManualSetup bool
	// MustExist makes a missing SQLite file, or a database without the tables, an error.
	MustExist bool

	Log *slog.Logger
}

// Rules are what the store enforces for one queue, across all workers.
type Rules struct {
	Rate           Rate
	MaxConcurrency int

	// TTL applies to rows that have no expiry of their own, such as those
	// inserted by plain SQL, and counts from when they are due.
	TTL time.Duration
	// OnExpire is the queue that takes expired messages. Without one they
	// become dead letters in the queue Failure.
	OnExpire string
	Failure  string

	// KeepHandled is how long messages stay in messenger_handled once they have left.
	KeepHandled time.Duration
}

// A Rate allows Limit starts per Interval, evenly spaced, except that up to
// Burst may be saved up. The zero Rate allows any number.
type Rate struct {
	Limit    int
	Interval time.Duration
	Burst    int // defaults to 1
}

// A Store is a [transport.Store] with every ability.
type Store struct {
	db      sqldb.DB
	options Options
	log     *slog.Logger
	kept    []string // the queues with KeepHandled

	setup    chan struct{}          // held while the tables are checked
	database atomic.Pointer[string] // its name on the server, once the tables are known to be current

	group groupCommit
	waker *waker

	bookmarks bookmarks
}

// Open returns the store at a postgres:// or sqlite:// address. It connects,
// and creates its tables, on first use.
func Open(dsn string, options Options) (*Store, error) {
	db, err := sqldb.Open(dsn, options.forDB())
	if err != nil {
		return nil, err
	}
	return newStore(db, options), nil
}

// OnPool returns a store in the database of an application's pool. It copies the
// pool's settings and opens a few connections of its own, so that handlers which
// use up the pool cannot stop leases from being renewed.
func OnPool(pool *pgxpool.Pool, options Options) *Store {
	return newStore(sqldb.LikePool(pool, options.forDB()), options)
}

// OnDB is [OnPool] for a *sql.DB on pgx's driver or on a SQLite file.
func OnDB(ctx context.Context, db *sql.DB, options Options) (*Store, error) {
	own, err := sqldb.Like(ctx, db, options.forDB())
	if err != nil {
		return nil, err
	}
	return newStore(own, options), nil
}

func (o Options) forDB() sqldb.Options {
	return sqldb.Options{Schema: o.Schema, MustExist: o.MustExist, Log: o.Log}
}

func newStore(db sqldb.DB, options Options) *Store {
	options.Lease = cmp.Or(options.Lease, 15*time.Second)
	s := &Store{db: db, options: options, log: cmp.Or(options.Log, slog.Default()), setup: make(chan struct{}, 1)}
	for queue, rules := range options.Queues {
		if rules.KeepHandled > 0 {
			s.kept = append(s.kept, queue)
		}
	}
	s.group.insert = s.insert
	s.waker = newWaker(db)
	return s
}

// Abilities implements [transport.Store].
func (s *Store) Abilities() transport.Ability {
	return transport.Atomic | transport.Keys | transport.TTL | transport.Limits |
		transport.Fencing | transport.Transactions | transport.Listing
}

// String names the database, without its password.
func (s *Store) String() string { return s.db.String() }

// IsSQLite reports whether the database is SQLite, where one transaction stops every other writer.
func (s *Store) IsSQLite() bool { return s.db.Dialect() == sqldb.SQLite }

// Close sends any wake-up that is still owed, and closes the store's connections.
func (s *Store) Close() error {
	s.waker.close()
	return s.db.Close()
}

// run commits steps as one transaction.
func (s *Store) run(ctx context.Context, steps ...step) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	return s.db.Run(ctx, steps...)
}

// read runs steps that change nothing.
func (s *Store) read(ctx context.Context, steps ...step) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	return s.db.Read(ctx, steps...)
}

// column returns one field of each item, as an array argument.
func column[Item, Field any](items []Item, field func(*Item) Field) []Field {
	values := make([]Field, len(items))
	for i := range items {
		values[i] = field(&items[i])
	}
	return values
}
