//go:build !cgo

package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"
)

var errNoSQLite = errors.New("this binary was built without cgo, which SQLite needs: build it with CGO_ENABLED=1 and a C compiler, or use PostgreSQL")

type sqliteConnector string

func (sqliteConnector) Connect(context.Context) (driver.Conn, error) { return nil, errNoSQLite }
func (sqliteConnector) Driver() driver.Driver                        { return nil }

// Busy reports whether SQLite gave up because another connection holds a lock.
func Busy(error) bool { return false }

// Unwritable reports whether SQLite's disk is full or failing.
func Unwritable(error) bool { return false }

func notSQLite(error) bool      { return false }
func sqliteRejected(error) bool { return false }
func sqliteHint(error) string   { return "" }
