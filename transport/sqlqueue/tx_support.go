package sqlqueue

import (
	"context"
	"database/sql"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// Transient reports whether a transaction failed only because of others: by a
// deadlock, a serialisation failure, a lock timeout or a busy SQLite. It had no
// effect, and may succeed if it is run again from the start.
func Transient(err error) bool { return sqldb.Transient(err) }

// Outage reports whether the database was away or did not answer. A commit that
// fails so may have happened all the same.
func Outage(err error) bool { return sqldb.Outage(err) }

// Unwritable reports the outage in which SQLite's disk is full or failing.
func Unwritable(err error) bool { return sqldb.Unwritable(err) }

// BeginSQLite begins a transaction on an application's SQLite database that has
// the write lock and commits durably, whatever db's own settings are. Such
// transactions take turns across processes, and leave gaps for other writers.
//
// ctx bounds only the wait. The caller must call end, which rolls back unless
// the transaction has been committed, and may be called from any goroutine.
func BeginSQLite(ctx context.Context, db *sql.DB) (tx *sql.Tx, end func(), err error) {
	return sqldb.BeginInTurn(ctx, db)
}
