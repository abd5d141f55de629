package rig

import (
	"database/sql"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/testenv"
)

// A Site is one installation: a folder with a config.yaml, and its database.
// Its processes end with the test, and their logs are shown if it fails.
type Site struct {
	Dir string
	DSN string
	// Program is what Start and Run start. It is [App] unless changed.
	Program string
	// Env is added to the environment of the processes that start from now on.
	Env []string

	t       testing.TB
	journal journalReader
	counted struct {
		bytes int64
		lines int
	}
	producer *app.App
	db       *sql.DB
}

// Each runs test in parallel with others, once for each kind of database.
func Each(t *testing.T, config string, test func(t *testing.T, s *Site)) {
	t.Helper()
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) { test(t, New(t, dsn, config)) })
}

// New returns a site with this config, as [Site.Configure] writes it.
func New(t testing.TB, dsn, config string) *Site {
	t.Helper()
	s := &Site{Dir: t.TempDir(), DSN: dsn, Program: Program(App), t: t}
	s.journal.path = s.Path(journalFile)
	s.Configure(config)
	return s
}

// Path returns the path of a file in the site's folder.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Configure writes config.yaml: the site's database, then config, in YAML's block style.
func (s *Site) Configure(config string) {
	s.t.Helper()
	s.Write("config.yaml", "database: "+strconv.Quote(s.DSN)+"\n"+config)
}

// Write writes a file in the site's folder.
func (s *Site) Write(name, content string) {
	s.t.Helper()
	check(s.t, os.WriteFile(s.Path(name), []byte(content), 0o644))
}

// Release lets the jobs that await this gate go on, now and from now on.
func (s *Site) Release(gate string) {
	s.t.Helper()
	s.Write(gateFile(gate), "")
}

// Producer is an application within the test, on the config as it is at the first call.
func (s *Site) Producer() *app.App {
	s.t.Helper()
	if s.producer == nil {
		a, err := app.Open(s.t.Context(), s.Path("config.yaml"), app.WithLogger(slog.New(slog.DiscardHandler)))
		check(s.t, err)
		s.t.Cleanup(func() { check(s.t, a.Close()) })
		s.producer = a
	}
	return s.producer
}

// DB is the test's own way into the site's database.
func (s *Site) DB() *sql.DB {
	s.t.Helper()
	if s.db == nil {
		db, err := OpenDB(s.DSN)
		check(s.t, err)
		s.t.Cleanup(func() { check(s.t, db.Close()) })
		s.db = db
	}
	return s.db
}

// Exec runs a statement on the site's database.
func (s *Site) Exec(statement string, args ...any) {
	s.t.Helper()
	_, err := s.DB().ExecContext(s.t.Context(), statement, args...)
	check(s.t, err)
}

// Number returns the one number that a query selects.
func (s *Site) Number(query string, args ...any) (n int) {
	s.t.Helper()
	check(s.t, s.DB().QueryRowContext(s.t.Context(), query, args...).Scan(&n))
	return n
}

// LockSQLite takes the write lock of the site's SQLite file, until unlock.
func (s *Site) LockSQLite() (unlock func()) {
	s.t.Helper()
	tx, err := s.DB().BeginTx(s.t.Context(), nil)
	check(s.t, err)
	_, err = tx.Exec(`DELETE FROM messenger_messages WHERE false`)
	check(s.t, err)
	return func() { check(s.t, tx.Rollback()) }
}

// Freeze stops a process with SIGSTOP, at a moment when it holds no lock on a
// SQLite file. Holding one, it would stop everyone else too.
func (s *Site) Freeze(pid int) {
	s.t.Helper()
	if s.Producer().Store.IsSQLite() {
		defer s.LockSQLite()()
	}
	s.FreezeAnywhere(pid)
}

// FreezeAnywhere stops a process whatever it holds, and waits until the signal has taken effect.
func (s *Site) FreezeAnywhere(pid int) {
	s.t.Helper()
	Signal(pid, syscall.SIGSTOP)
	s.Eventually("the process to stop", func() bool { return state(pid) == "T" })
}

// Dispatch dispatches a message from the test, and returns its id.
func (s *Site) Dispatch(message messenger.Message, stamps ...messenger.Stamp) string {
	s.t.Helper()
	e, err := s.Producer().Bus.Dispatch(s.t.Context(), message, stamps...)
	check(s.t, err)
	return e.ID()
}

// DispatchMany dispatches n copies of a job together, with N from 0 up.
func (s *Site) DispatchMany(n int, job Job, stamps ...messenger.Stamp) {
	s.t.Helper()
	jobs := make([]Job, n)
	for i := range jobs {
		job.N = i
		jobs[i] = job
	}
	_, err := messenger.DispatchAll(s.t.Context(), s.Producer().Bus, jobs, stamps...)
	check(s.t, err)
}

// DeadLetters is what `failed show` lists.
func (s *Site) DeadLetters() (letters []ops.Message) {
	s.t.Helper()
	s.JSON(&letters, "failed", "show")
	return letters
}

// JSON runs a listing with --format json, and decodes it.
func (s *Site) JSON(into any, args ...string) {
	s.t.Helper()
	check(s.t, json.Unmarshal([]byte(s.Must(append(args, "--format", "json")...).Stdout), into))
}

// Eventually waits until cond holds, for a minute at most.
func (s *Site) Eventually(what string, cond func() bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, cond)
}

// AwaitWorkers waits until n workers are registered, and none of them is stopping.
func (s *Site) AwaitWorkers(n int) {
	s.t.Helper()
	check(s.t, s.Producer().Store.Ready(s.t.Context()))
	s.Eventually(strconv.Itoa(n)+" workers", func() bool {
		return s.Number(`SELECT count(*) FROM messenger_workers WHERE NOT supervisor AND NOT stop`) == n
	})
}

// Backlog counts the messages in the table that are not dead letters.
func (s *Site) Backlog() int {
	s.t.Helper()
	return s.Number(`SELECT count(*) FROM messenger_messages WHERE origin IS NULL`)
}

// Drain waits until only dead letters are left, for as long as the backlog keeps shrinking.
func (s *Site) Drain() {
	s.t.Helper()
	for left := s.Backlog(); left > 0; {
		before := left
		s.Eventually("a backlog of "+strconv.Itoa(left)+" to shrink", func() bool {
			time.Sleep(time.Duration(left) * 5 * time.Microsecond) // counting a large one slows the workers
			left = s.Backlog()
			return left < before
		})
	}
}
