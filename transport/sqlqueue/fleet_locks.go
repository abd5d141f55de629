package sqlqueue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// ErrLockLost says that a lock could not be renewed, so that another may soon have it.
var ErrLockLost = errors.New("the lock could not be renewed in time")

var (
	lockIsTaken = &statement{SQL: `
		SELECT token <> @token AND expires_at > seconds(now()) FROM messenger_locks WHERE name = @name`}

	takeLock = &statement{SQL: `
		INSERT INTO messenger_locks AS l (name, token, host, pid, taken_at, expires_at)
		VALUES (@name, @token, @host, @pid, seconds(now()), seconds(now()) + @lease::float8)
		ON CONFLICT (name) DO UPDATE SET
			token = excluded.token, host = excluded.host, pid = excluded.pid,
			taken_at = excluded.taken_at, expires_at = excluded.expires_at
		WHERE l.token = excluded.token OR l.expires_at <= excluded.taken_at`}

	renewLock = &statement{SQL: `
		UPDATE messenger_locks SET expires_at = seconds(now()) + @lease::float8 WHERE name = @name AND token = @token`}

	freeLock = &statement{SQL: `DELETE FROM messenger_locks WHERE name = @name AND token = @token`}

	heldLocks = &statement{SQL: `
		SELECT name, host, pid, taken_at, expires_at FROM messenger_locks WHERE expires_at > seconds(now()) ORDER BY name`}
)

// A namedLock is one caller's try for a row of messenger_locks, and then its hold on it.
type namedLock struct {
	store  *Store
	args   args
	asked  bool // the row may be ours, even if no reply said so
	tenure tenure
}

// Lock runs work while nobody else, on any host, holds the named lock. It waits
// up to wait for it, and reports whether work ran.
//
// The lock is renewed until work returns. If that fails, work's context ends
// with the cause [ErrLockLost] at least [Store.LockMargin] before anyone else can
// have the lock, and Lock returns that error too.
func (s *Store) Lock(ctx context.Context, name string, wait time.Duration, work func(context.Context) error) (ran bool, err error) {
	if name == "" || !transport.IsText([]byte(name)) || utf8.RuneCountInString(name) > transport.MaxName {
		return false, fmt.Errorf("a lock's name must be text of 1 to %d characters, which %.40q is not", transport.MaxName, name)
	}
	host, _ := os.Hostname() // only a label
	l := &namedLock{store: s, args: args{
		"name": name, "token": rand.Int64(), "host": host, "pid": os.Getpid(), "lease": s.options.Lease,
	}}
	defer l.free()
	if taken, err := l.await(ctx, wait); !taken {
		return false, err
	}
	return true, l.hold(ctx, work)
}

// LockMargin is the time that the holder of a lost lock has to stop.
func (s *Store) LockMargin() time.Duration { return s.options.Lease * 3 / 10 }

// await sits out an outage for as long as it would sit out a holder.
func (l *namedLock) await(ctx context.Context, wait time.Duration) (bool, error) {
	for began := time.Now(); ; {
		taken, err := l.take(ctx)
		waited := time.Since(began)
		if taken || waited >= wait || err != nil && !Outage(err) {
			return taken, err
		}
		pause := 2*time.Millisecond + rand.N(10*time.Millisecond+min(waited/10, 200*time.Millisecond))
		if !clock.Sleep(ctx, min(pause, wait-waited)) {
			return false, context.Cause(ctx)
		}
	}
}

// take reads first, so that finding the lock held writes nothing.
func (l *namedLock) take(ctx context.Context) (bool, error) {
	for {
		var byAnother bool
		if err := l.store.read(ctx, lockIsTaken.With(l.args).Into(&byAnother)); err != nil || byAnother {
			return false, err
		}
		var taken int64
		started := time.Now()
		l.asked = true
		if err := l.store.run(ctx, takeLock.With(l.args).Count(&taken)); err != nil {
			return false, err
		}
		if l.asked = taken == 1; !l.asked {
			return false, nil
		}
		if sure := l.sureFor(started); sure > l.store.LockMargin() { // or the reply was too slow to start work on
			l.tenure.extend(sure)
			return true, nil
		}
	}
}

// sureFor counts from before the request, since the database's clock may have
// been read at any moment after that.
func (l *namedLock) sureFor(requested time.Time) time.Duration {
	return l.store.options.Lease - l.store.LockMargin() - time.Since(requested)
}

func (l *namedLock) hold(ctx context.Context, work func(context.Context) error) error {
	tenure := l.tenure.current()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(tenure, func() { cancel(ErrLockLost) })()

	// Renewals outlast ctx: work that is slow to stop is still running.
	renewing, stop := context.WithCancel(context.Background())
	var renewer sync.WaitGroup
	renewer.Go(func() { l.renewSteadily(renewing) })
	defer renewer.Wait()
	defer stop()

	switch err := work(ctx); {
	case tenure.Err() == nil, errors.Is(err, ErrLockLost):
		return err
	case err == nil:
		return ErrLockLost
	default:
		return fmt.Errorf("%w: %w", ErrLockLost, err)
	}
}

func (l *namedLock) renewSteadily(ctx context.Context) {
	s := l.store
	for pause := s.renewEvery(); clock.Sleep(ctx, pause); {
		var held int64
		started := time.Now()
		attempt, cancel := context.WithTimeout(ctx, s.LockMargin()) // leaves time to try another connection
		err := s.db.Reserved().Run(attempt, renewLock.With(l.args).Count(&held))
		cancel()
		switch {
		case err != nil:
			pause = s.renewEvery() / 10
		case held == 0:
			l.tenure.end()
			return
		default:
			pause = s.renewEvery()
			l.tenure.extend(l.sureFor(started))
		}
	}
}

func (l *namedLock) free() {
	l.tenure.end()
	if !l.asked {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if err := l.store.db.Run(ctx, freeLock.With(l.args)); err != nil {
		l.store.log.Warn("cannot free a lock; it will run out instead", "lock", l.args["name"], "error", err)
	}
}

// A HeldLock is a named lock and its holder.
type HeldLock struct {
	Name      string
	Host      string
	PID       int
	TakenAt   time.Time
	ExpiresAt time.Time // unless it is renewed
}

// Locks lists the locks that are held, by name.
func (s *Store) Locks(ctx context.Context) (locks []HeldLock, err error) {
	err = s.read(ctx, heldLocks.With(nil).Each(func(row sqldb.Row) error {
		var (
			l              HeldLock
			taken, expires float64
		)
		err := row.Scan(&l.Name, &l.Host, &l.PID, &taken, &expires)
		l.TakenAt, l.ExpiresAt = sqldb.Time(taken), sqldb.Time(expires)
		locks = append(locks, l)
		return err
	}))
	return locks, err
}
