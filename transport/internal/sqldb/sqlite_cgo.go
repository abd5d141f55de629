//go:build cgo

package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/mattn/go-sqlite3"
)

var errNoSQLite error

// sqliteConnector is the URI of a database.
type sqliteConnector string

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	return c.Driver().Open(string(c))
}

func (sqliteConnector) Driver() driver.Driver {
	return &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		// Without a limit the WAL keeps its largest size for good. The read opens its files.
		_, err := conn.Exec("PRAGMA journal_size_limit = 33554432; PRAGMA schema_version", nil)
		return err
	}}
}

func sqliteCode(err error) sqlite3.ErrNo {
	e, _ := errors.AsType[sqlite3.Error](err)
	return e.Code
}

// Busy reports whether SQLite gave up because another connection holds a lock.
func Busy(err error) bool { return sqliteCode(err) == sqlite3.ErrBusy }

// Unwritable reports whether SQLite's disk is full or failing.
func Unwritable(err error) bool {
	return sqliteCode(err) == sqlite3.ErrFull || sqliteCode(err) == sqlite3.ErrIoErr
}

func notSQLite(err error) bool { return sqliteCode(err) == sqlite3.ErrNotADB }

func sqliteRejected(err error) bool {
	return sqliteCode(err) == sqlite3.ErrConstraint || sqliteCode(err) == sqlite3.ErrTooBig
}

func sqliteHint(err error) string {
	switch sqliteCode(err) {
	case sqlite3.ErrCantOpen, sqlite3.ErrReadonly, sqlite3.ErrPerm:
		return "; check that this user may write to the file and its folder"
	case sqlite3.ErrNotADB:
		return "; check the database's path"
	case sqlite3.ErrFull, sqlite3.ErrIoErr:
		return "; check the disk's free space"
	}
	return ""
}
