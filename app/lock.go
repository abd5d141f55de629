package app

import (
	"context"
	"errors"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// ErrLockLost says that a lock could not be renewed, so that another may soon have it.
var ErrLockLost = sqlqueue.ErrLockLost

// Lock runs work unless someone, on any host, holds the named lock for longer
// than wait, which may be zero. It reports whether work ran.
//
// The lock is renewed until work returns, and is free one lease after its holder
// dies. If it cannot be renewed, work's context ends before anyone else can have
// it, and the error is [ErrLockLost]. A holder cannot take its own lock again.
func (a *App) Lock(ctx context.Context, name string, wait time.Duration, work func(context.Context) error) (ran bool, err error) {
	if a.Store.IsSQLite() && messenger.TransactionFrom(ctx) != nil {
		return false, errors.New("a lock cannot be taken inside a SQLite transaction, which stops every other writer: take the lock first")
	}
	return a.Store.Lock(ctx, name, wait, work)
}
