package main

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/mattn/go-sqlite3"

	"github.com/messenger/messenger/internal/testenv"
)

const sqliteScheme = "sqlite://"

func isSQLite(dsn string) bool { return strings.HasPrefix(dsn, sqliteScheme) }

// database returns the DSN of a new database of the kind that the workload needs.
func (t *trial) database() (dsn string) {
	if t.workload.needs&onSQLite != 0 {
		return sqliteScheme + filepath.Join(t.directory(), "bench.db")
	}
	t.step(func() error {
		direct, err := t.server.CreateDatabase()
		if err != nil {
			return err
		}
		t.onEnd(func() error { return t.server.DropDatabase(direct) })
		dsn, err = t.atDistance(direct)
		return err
	})
	return dsn
}

func (t *trial) atDistance(dsn string) (string, error) {
	if t.workload.roundTrip == 0 {
		return dsn, nil
	}
	proxy, err := testenv.StartProxy(dsn)
	if err != nil {
		return "", err
	}
	t.onEnd(proxy.Close)
	proxy.Delay(t.workload.roundTrip / 2)
	return proxy.DSN(), nil
}

// checkpoint keeps the cost of setting up out of the time that follows.
func (t *trial) checkpoint(dsn string) {
	if isSQLite(dsn) {
		t.execute(dsn, "PRAGMA wal_checkpoint(TRUNCATE)")
	} else {
		t.execute(dsn, "CHECKPOINT")
	}
}

// analyze does what autovacuum would do for some runs and not for others.
func (t *trial) analyze(dsn string) {
	if t.workload.needs&onPostgres != 0 {
		t.execute(dsn, "ANALYZE")
	}
}

// holdSnapshot keeps PostgreSQL from removing deleted rows until the trial ends.
func (t *trial) holdSnapshot(dsn string) {
	t.step(func() error {
		db, err := openDB(dsn)
		if err != nil {
			return err
		}
		t.onEnd(db.Close)
		tx, err := db.BeginTx(t.ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		if err != nil {
			return err
		}
		t.onEnd(tx.Rollback)
		_, err = tx.ExecContext(t.ctx, "SELECT txid_current()")
		return err
	})
}

func (t *trial) execute(dsn, statement string) {
	t.withDB(dsn, func(db *sql.DB) error {
		_, err := db.ExecContext(t.ctx, statement)
		return err
	})
}

// number returns the one value that query selects.
func (t *trial) number(dsn, query string) (n int) {
	t.withDB(dsn, func(db *sql.DB) error { return db.QueryRowContext(t.ctx, query).Scan(&n) })
	return n
}

func (t *trial) expectNumber(dsn, query string, want int) {
	got := t.number(dsn, query)
	t.require(got == want, "%s gives %d, not %d", query, got, want)
}

// withDB connects once a trial, so that asking again costs only the query.
func (t *trial) withDB(dsn string, use func(*sql.DB) error) {
	t.step(func() error {
		if t.databases[dsn] == nil {
			db, err := openDB(dsn)
			if err != nil {
				return fmt.Errorf("open the database: %w", err)
			}
			t.databases[dsn] = db
			t.onEnd(db.Close)
		}
		return use(t.databases[dsn])
	})
}

func openDB(dsn string) (*sql.DB, error) {
	if isSQLite(dsn) {
		return openSQLite(dsn)
	}
	return sql.Open("pgx", dsn)
}

func openPool(ctx context.Context, dsn string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.MaxConns = maxCallers
	return pgxpool.NewWithConfig(ctx, config)
}

// openSQLite keeps to one connection, as both River and goqite advise.
func openSQLite(dsn string) (*sql.DB, error) {
	const options = "?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=30000&_txlock=immediate"
	db, err := sql.Open("sqlite3", strings.TrimPrefix(dsn, sqliteScheme)+options)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, nil
}
