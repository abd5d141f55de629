//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/campaign/journal"
)

func (s *strike) crashDatabase(ctx context.Context) error {
	s.db.turn.Lock()
	defer s.db.turn.Unlock()
	from := journal.Now()
	if err := s.db.server.Stop(testenv.Immediate); err != nil {
		return err
	}
	s.linger(ctx)
	return errors.Join(s.db.server.Start(), s.note(from, journal.Entry{Kind: journal.Outage}))
}

// promoteStandby crashes the primary for good, and points the proxies at its synchronous standby.
func (s *strike) promoteStandby(ctx context.Context) error {
	s.db.turn.Lock()
	defer s.db.turn.Unlock()
	primary := s.db.server
	standby, err := primary.StartStandby()
	if err != nil {
		return err
	}
	s.db.server = standby
	// Once a commit has waited for the standby, that also has all from before it was synchronous.
	clock.Sleep(ctx, 50*poll)
	err = s.onOwnConnection(ctx, `SELECT pg_logical_emit_message(true, 'campaign', '')`)

	from := journal.Now()
	err = errors.Join(err, primary.Stop(testenv.Immediate), standby.Promote(), s.db.connect(standby.DSN()))
	for _, proxy := range s.db.proxies {
		proxy.Retarget(standby.Addr())
	}
	return errors.Join(err, s.note(from, journal.Entry{Kind: journal.Outage}), primary.Close())
}

const terminateOthers = `
	SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE backend_type = 'client backend' AND application_name <> 'campaign'`

func (s *strike) terminateBackends(ctx context.Context) error {
	s.db.turn.Lock()
	defer s.db.turn.Unlock()
	from := journal.Now()
	return errors.Join(s.onOwnConnection(ctx, terminateOthers), s.note(from, journal.Entry{Kind: journal.Outage}))
}

// exhaustConnections takes every free connection, ends the others, and races their owners for those too.
func (s *strike) exhaustConnections(ctx context.Context) error {
	s.db.turn.Lock()
	defer s.db.turn.Unlock()
	from := journal.Now()
	held, err := s.hog(ctx, nil)
	if err == nil && len(held) > 0 {
		_, err = held[0].Exec(ctx, terminateOthers)
	}
	if err == nil {
		held, err = s.hog(ctx, held)
		s.linger(ctx)
	}
	for _, conn := range held {
		err = errors.Join(err, conn.Close(ctx))
	}
	return errors.Join(err, s.onOwnConnection(ctx, `SELECT`), s.note(from, journal.Entry{Kind: journal.CutOff}))
}

// hog connects until the server refuses.
func (s *strike) hog(ctx context.Context, held []*pgx.Conn) ([]*pgx.Conn, error) {
	for {
		conn, err := s.connect(ctx)
		if isFull(err) {
			return held, nil
		} else if err != nil {
			return held, err
		}
		held = append(held, conn)
	}
}

func isFull(err error) bool {
	const tooManyConnections = "53300"
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == tooManyConnections
}

func (s *strike) connect(ctx context.Context) (*pgx.Conn, error) {
	return pgx.Connect(ctx, s.db.dsn+"&application_name=campaign")
}

func (s *strike) onOwnConnection(ctx context.Context, statement string) (err error) {
	var conn *pgx.Conn
	gaveUp := await(ctx, "a free connection", func() bool {
		conn, err = s.connect(ctx)
		return !isFull(err)
	})
	if err := errors.Join(gaveUp, err); err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// limitFileSize makes writes fail as on a full disk. SQLite reuses its log from
// the start, so a limit at the file's size might never be met: this one is lower.
func (s *strike) limitFileSize(ctx context.Context) error {
	s.db.turn.Lock()
	defer s.db.turn.Unlock()
	var usual unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &usual); err != nil {
		return err
	}
	from := journal.Now()
	err := s.setFileSizeLimit(unix.Rlimit{Cur: 64<<10 + s.random.Uint64N(1<<20), Max: usual.Max})
	s.linger(ctx)
	err = errors.Join(err, s.setFileSizeLimit(usual))
	time.Sleep(5 * poll) // for a worker that was being forked
	return errors.Join(err, s.setFileSizeLimit(usual), s.note(from, journal.Entry{Kind: journal.CutOff}))
}

func (s *strike) setFileSizeLimit(limit unix.Rlimit) (failed error) {
	set := func(pid int) {
		if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, &limit, nil); !errors.Is(err, unix.ESRCH) {
			failed = errors.Join(failed, err)
		}
	}
	for _, h := range s.hosts() {
		set(h.current().Pid) // first, as new workers inherit it
		for _, worker := range h.workers() {
			set(worker.Pid)
		}
	}
	return failed
}
