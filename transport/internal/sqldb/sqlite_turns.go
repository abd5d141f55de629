package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/messenger/messenger/internal/clock"
)

// SQLite's write lock has no queue, so transactions that follow each other
// closely would keep it for ever. After a stint of them, none begins in any
// process for a rest that is longer than the pauses of [sqlite.begin].
const (
	stint    = 200 * time.Millisecond
	rest     = 25 * time.Millisecond
	turnPoll = 2 * time.Millisecond
)

var turnstiles sync.Map // of a database's path to *turnstile

// A turnstile admits an application's transactions on one file one at a time.
type turnstile struct {
	inProcess chan struct{} // its holder owns the other fields
	file      *flock.Flock
	began     time.Time // the stint
	lastLeft  time.Time
}

// BeginInTurn begins a durable transaction that has the write lock. ctx bounds
// only the wait. end rolls back what was not committed, and may be repeated.
func BeginInTurn(ctx context.Context, db *sql.DB) (tx *sql.Tx, end func(), err error) {
	path, err := sqlitePath(ctx, db)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot find the SQLite database's file: %w", err)
	}
	turns := turnstileOf(path)
	if err := turns.enter(ctx); err != nil {
		return nil, nil, fmt.Errorf("waiting for another transaction: %w", err)
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		turns.leave()
		return nil, nil, err
	}
	tx, restore, err := beginDurably(ctx, conn)
	end = sync.OnceFunc(func() {
		if tx != nil {
			_ = tx.Rollback() // it may have ended already
		}
		restore()
		conn.Close()
		turns.leave()
	})
	if err != nil {
		end()
		return nil, nil, err
	}
	return tx, end, nil
}

func turnstileOf(path string) *turnstile {
	t, _ := turnstiles.LoadOrStore(path, &turnstile{
		inProcess: make(chan struct{}, 1),
		file:      flock.New((&sqliteFile{path: path}).sidePath(), flock.SetFlag(os.O_RDONLY)),
	})
	return t.(*turnstile)
}

func (t *turnstile) enter(ctx context.Context) error {
	select {
	case t.inProcess <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	// Without the file no store has used this database, so there is nobody to starve.
	if _, err := t.file.TryLockContext(ctx, turnPoll); err != nil && !errors.Is(err, fs.ErrNotExist) {
		<-t.inProcess
		return err
	}
	if time.Since(t.lastLeft) > 2*stint { // longer than another process's stint, which may have had no rest
		t.began = time.Now()
	}
	return nil
}

func (t *turnstile) leave() {
	if t.lastLeft = time.Now(); t.lastLeft.Sub(t.began) < stint {
		_ = t.file.Unlock() // fails only for a bad descriptor
		<-t.inProcess
		return
	}
	go func() {
		time.Sleep(rest)
		_ = t.file.Unlock()
		time.Sleep(2 * turnPoll) // for another process to get its turn
		t.began = time.Now()
		<-t.inProcess
	}()
}

// beginDurably always returns a restore, to call once the transaction has ended.
func beginDurably(ctx context.Context, conn *sql.Conn) (tx *sql.Tx, restore func(), err error) {
	const full = 2
	restore, err = setPragma(conn, "synchronous", func(was int) int { return max(was, full) })
	if err != nil {
		return nil, restore, err
	}
	// SQLite's own waiting cannot be cancelled.
	restoreTimeout, err := setPragma(conn, "busy_timeout", func(int) int { return 0 })
	defer restoreTimeout()
	if err != nil {
		return nil, restore, err
	}
	for {
		if tx, err = beginImmediate(conn); !Busy(err) {
			return tx, restore, err
		}
		if !clock.Sleep(ctx, rand.N(turnPoll)) {
			return nil, restore, fmt.Errorf("waiting for another writer: %w", ctx.Err())
		}
	}
}

func setPragma(conn *sql.Conn, name string, change func(was int) int) (restore func(), err error) {
	set := func(value int) error {
		_, err := conn.ExecContext(context.Background(), fmt.Sprintf("PRAGMA %s = %d", name, value))
		return err
	}
	var was int
	if err := conn.QueryRowContext(context.Background(), "PRAGMA "+name).Scan(&was); err != nil || change(was) == was {
		return func() {}, err
	}
	return func() { _ = set(was) }, set(change(was)) // restoring fails only on a closed connection
}

// beginImmediate swaps the driver's transaction, whose kind only the DSN can choose, for its own.
func beginImmediate(conn *sql.Conn) (*sql.Tx, error) {
	tx, err := conn.BeginTx(context.Background(), nil)
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(context.Background(), "ROLLBACK; BEGIN IMMEDIATE"); err != nil {
		_ = tx.Rollback() // only database/sql still thinks that it is open
		return nil, err
	}
	return tx, nil
}
