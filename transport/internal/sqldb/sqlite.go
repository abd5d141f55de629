package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
)

// lockPatience is how long a write waits for another process's. It is long, as
// any transaction of the application stops every other writer.
const lockPatience = 5 * time.Minute

type sqlite struct {
	*sqliteFile
	readers *sql.DB
}

// sqliteFile is what a database's general and reserved connections share.
type sqliteFile struct {
	path      string
	mustExist bool
	foreign   bool
	log       *slog.Logger

	exists            atomic.Bool
	writer            *sql.DB // one connection, since SQLite has one writer
	general, reserved *sqlite
}

func newSQLite(path string, options Options) (DB, error) {
	switch {
	case errNoSQLite != nil:
		return nil, errNoSQLite
	case path == "" || path == ":memory:":
		return nil, errors.New("SQLite needs a file, as in sqlite://var/messenger.db; for tests there is the in-memory:// transport")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	s := &sqliteFile{path: path, mustExist: options.MustExist, foreign: options.Foreign, log: cmp.Or(options.Log, slog.Default())}
	writing := "_journal_mode=WAL&_busy_timeout=0"
	if s.foreign {
		writing = "_busy_timeout=10000" // without a WAL, a commit waits for readers
	}
	s.writer = s.connections(writing)
	s.writer.SetMaxOpenConns(1)
	s.general, s.reserved = s.withReaders(), s.withReaders()
	return s.general, nil
}

func (s *sqliteFile) withReaders() *sqlite {
	readers := s.connections("_query_only=true&_busy_timeout=30000")
	readers.SetMaxOpenConns(4)
	return &sqlite{s, readers}
}

// connections never create the file, and sync each commit, which is not the driver's default.
// They need no mutex of SQLite's, as database/sql lets one goroutine at a time use each.
func (s *sqliteFile) connections(parameters string) *sql.DB {
	uri := url.URL{Scheme: "file", Path: s.path, RawQuery: "mode=rw&_mutex=no&_synchronous=FULL&_stmt_cache_size=64&" + parameters}
	return sql.OpenDB(lockingConnector{sqliteConnector(uri.String()), s.path})
}

func (s *sqlite) Run(ctx context.Context, steps ...Step) error {
	steps, after := atCommit(steps)
	err := s.Transact(ctx, func(tx Runner) error { return tx.Run(ctx, steps...) })
	if err != nil || len(after) == 0 {
		return err
	}
	return s.Read(context.WithoutCancel(ctx), after...) // what has been committed is reported
}

func (s *sqlite) Read(ctx context.Context, steps ...Step) error {
	if err := s.ensureFile(); err != nil {
		return err
	}
	return s.explain(sqlRunner{targetOf(s), s.readers}.Run(ctx, steps...))
}

func (s *sqlite) Transact(ctx context.Context, work func(Runner) error) error {
	conn, err := s.begin(ctx)
	if err != nil {
		return s.explain(err)
	}
	committed := false
	defer func() {
		if !committed {
			_, _ = conn.ExecContext(context.Background(), "ROLLBACK") // some errors have rolled back already
		}
		conn.Close()
	}()
	err = work(runnerFunc(func(ctx context.Context, steps ...Step) error {
		return s.explain(sqlRunner{targetOf(s), conn}.Run(ctx, steps...))
	}))
	if err != nil {
		return err
	}
	_, err = conn.ExecContext(context.Background(), "COMMIT")
	committed = err == nil
	return s.explain(err)
}

// begin waits for the write lock. SQLite's own busy handler cannot be cancelled,
// and sleeps up to 100 ms at a time, which starves a process among busy ones.
func (s *sqlite) begin(ctx context.Context) (*sql.Conn, error) {
	if err := s.ensureFile(); err != nil {
		return nil, err
	}
	start := time.Now()
	for {
		conn, err := s.writer.Conn(ctx)
		if err == nil {
			if _, err = conn.ExecContext(context.Background(), "BEGIN IMMEDIATE"); err == nil {
				return conn, nil
			}
			conn.Close()
		}
		if !Busy(err) {
			return nil, err
		}
		waited := time.Since(start)
		if waited > lockPatience {
			return nil, fmt.Errorf("a transaction has held the write lock for %s: end it, or dispatch inside it", lockPatience)
		}
		pause := time.Millisecond + min(waited/100, 20*time.Millisecond)
		if !clock.Sleep(ctx, rand.N(pause)) {
			return nil, fmt.Errorf("waiting for another writer: %w", ctx.Err())
		}
	}
}

func (s *sqlite) Exclusively(ctx context.Context, work func(*sql.DB) error) error {
	if err := s.ensureFile(); err != nil {
		return err
	}
	lock := flock.New(s.sidePath())
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return s.explain(err)
	}
	if err := s.Run(ctx); err != nil { // waits out other writers, and turns on the WAL
		return err
	}
	db := s.connections("_txlock=immediate&_busy_timeout=60000")
	defer db.Close()
	return s.explain(work(db))
}

func (s *sqlite) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if _, done := errors.AsType[*explained](err); done {
		return err
	}
	if notSQLite(err) {
		err = &transport.SetupError{Err: err}
	}
	return &explained{fmt.Sprintf("%s: %v%s", s, err, sqliteHint(err)), err}
}

func (s *sqlite) Reserved() DB     { return s.reserved }
func (s *sqlite) Dialect() Dialect { return SQLite }
func (s *sqlite) Schema() string   { return "" }
func (s *sqlite) String() string   { return "SQLite file " + s.path }

func (s *sqlite) Close() error {
	return errors.Join(s.general.readers.Close(), s.reserved.readers.Close(), s.writer.Close())
}
