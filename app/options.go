package app

import (
	"database/sql"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"
)

// An Option adjusts how an app is built.
type Option func(*settings)

type settings struct {
	logger    *slog.Logger
	pool      *pgxpool.Pool
	db        *sql.DB
	mustExist bool

	openers      map[string]StoreOpener
	buildHandler HandlerBuilder
}

func newSettings(options []Option) *settings {
	s := &settings{logger: slog.Default(), openers: map[string]StoreOpener{doctrineScheme: doctrineStores{}.open}}
	for _, option := range options {
		option(s)
	}
	return s
}

// WithLogger takes the place of [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) { s.logger = logger }
}

// WithPool uses the database of the application's pool in place of the config's.
// The app opens a few connections of its own, with the pool's settings.
func WithPool(pool *pgxpool.Pool) Option {
	return func(s *settings) { s.pool = pool }
}

// WithDB is [WithPool] for a *sql.DB on pgx's driver or on a SQLite file.
func WithDB(db *sql.DB) Option {
	return func(s *settings) { s.db = db }
}

// MustExist makes a missing SQLite file or missing tables an error, for programs that only inspect.
func MustExist() Option {
	return func(s *settings) { s.mustExist = true }
}

// WithStore opens the transports whose dsn has this scheme, such as "amqp".
// Without an opener, such a transport fails when it is used.
func WithStore(scheme string, open StoreOpener) Option {
	return func(s *settings) { s.openers[scheme] = open }
}

// WithHandlers registers the config's handlers, which are otherwise left out.
func WithHandlers(build HandlerBuilder) Option {
	return func(s *settings) { s.buildHandler = build }
}
