//go:build linux

package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// A database is the campaign's own PostgreSQL server or SQLite file.
type database struct {
	// turn is held by the fault that has its way with the database.
	turn    sync.Mutex
	dsn     string
	server  *testenv.Postgres // nil on SQLite
	proxies []*testenv.Proxy
	// pool passes through no proxy.
	pool atomic.Pointer[sql.DB]
}

func openDatabase(kind, dir string) (d *database, err error) {
	d = &database{}
	if kind == sqlite {
		return d, d.connect("sqlite://" + filepath.Join(dir, "messenger.db"))
	}
	// A short log keeps the recovery from each crash short.
	d.server, err = testenv.StartPostgres(testenv.PostgresOptions{Durable: true, Settings: []string{"max_wal_size=128MB"}})
	if err != nil {
		return nil, err
	}
	return d, d.connect(d.server.DSN())
}

func (d *database) connect(dsn string) error {
	pool, err := rig.OpenDB(dsn)
	if err != nil {
		return err
	}
	d.dsn = dsn
	if old := d.pool.Swap(pool); old != nil {
		return old.Close()
	}
	return nil
}

// newRoute returns the address that one host is to use.
func (d *database) newRoute() (string, *testenv.Proxy, error) {
	if d.server == nil {
		return d.dsn, nil, nil
	}
	proxy, err := testenv.StartProxy(d.dsn)
	if err != nil {
		return "", nil, err
	}
	d.proxies = append(d.proxies, proxy)
	return proxy.DSN(), proxy, nil
}

func (d *database) backlog(ctx context.Context) (n int, err error) {
	err = d.pool.Load().QueryRowContext(ctx, `SELECT count(*) FROM messenger_messages WHERE origin IS NULL`).Scan(&n)
	return n, err
}

func (d *database) close() error {
	err := d.pool.Load().Close()
	for _, proxy := range d.proxies {
		err = errors.Join(err, proxy.Close())
	}
	if d.server != nil {
		err = errors.Join(err, d.server.Close())
	}
	return err
}
