// Package sqldb runs named statements on PostgreSQL or SQLite, so that the
// stores above it write each rule once.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
)

// A Dialect is a kind of database.
type Dialect int

// The dialects.
const (
	Postgres Dialect = iota
	SQLite
)

// A Runner runs steps in order, within one transaction.
type Runner interface {
	Run(ctx context.Context, steps ...Step) error
}

// A DB is a database. It connects on first use.
type DB interface {
	// Run commits the steps as one transaction. On PostgreSQL that is one round
	// trip at READ COMMITTED, so each step sees what was committed before it began.
	Runner
	// Read is Run for steps that change nothing. It never waits for a writer.
	Read(ctx context.Context, steps ...Step) error
	// Transact holds a transaction open while work runs. Nothing that takes a
	// lock which workers need may use it: a frozen caller would keep the lock.
	Transact(ctx context.Context, work func(Runner) error) error

	// Reserved returns the database on connections that no other caller can take,
	// but for SQLite's one writer. They close with the rest.
	Reserved() DB

	// Notify tells the listeners of a channel, in any process, to look again.
	// SQLite passes on neither channel nor payloads.
	Notify(ctx context.Context, channel string, payloads []string) error
	// Listen calls heard for each notification until ctx ends, and with an empty
	// payload whenever some may have been missed.
	Listen(ctx context.Context, channel string, heard func(payload string))

	// Exclusively calls work, with the database as a *sql.DB, while no other
	// process does. On PostgreSQL the schema then exists.
	Exclusively(ctx context.Context, work func(*sql.DB) error) error

	// Dialect says which kind of database this is.
	Dialect() Dialect
	// Schema is the quoted name of the PostgreSQL schema, and empty on SQLite.
	Schema() string
	// String names the database, without its password.
	String() string
	Close() error
}

// Options adjust how a database is opened.
type Options struct {
	// Schema holds the PostgreSQL tables. It defaults to public.
	Schema string
	// MustExist makes a missing SQLite file an error.
	MustExist bool
	// Foreign marks a SQLite file as someone else's. It must exist, it keeps its
	// journal mode, and nothing is put beside it, so it has no Notify, Listen or Exclusively.
	Foreign bool
	Log     *slog.Logger
}

// Open checks a postgres:// or sqlite:// DSN. It does not connect.
func Open(dsn string, options Options) (DB, error) {
	scheme, rest, found := strings.Cut(dsn, "://")
	switch scheme = strings.ToLower(scheme); {
	case found && (scheme == "postgres" || scheme == "postgresql"):
		config, err := parsePostgres(rest)
		if err != nil {
			return nil, err
		}
		return newPostgres(config, options), nil
	case found && scheme == "sqlite":
		return newSQLite(rest, options)
	case found && (scheme == "mysql" || scheme == "mariadb"):
		return nil, errors.New("MySQL and MariaDB are not supported: use postgres://user:password@host/name or sqlite://path")
	}
	return nil, errors.New("the database address must start with postgres:// or sqlite://")
}

// Like returns new connections to the database that db is connected to. db must
// use pgx's driver, or one for SQLite.
func Like(ctx context.Context, db *sql.DB, options Options) (DB, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if config := pgxConfigOf(conn); config != nil {
		return newPostgres(config, options), nil
	}
	path, err := sqlitePath(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("the *sql.DB uses neither pgx nor a SQLite file (%w): give the database's address instead", err)
	}
	return newSQLite(path, options)
}
