package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// shared is the server behind Database, started by the first test that needs it.
var shared struct {
	once   sync.Once
	server *Postgres
	err    error
}

// Main runs a package's tests, stops the server that they shared, and exits.
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is [Main] for a TestMain that has more to do: it returns the exit code.
func Run(m *testing.M) int {
	code := m.Run()
	if shared.server == nil {
		return code
	}
	if err := shared.server.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// Database returns the DSN of an empty PostgreSQL database that lasts as long
// as the test. Its server is shared, and so are roles and server settings.
func Database(t testing.TB) string {
	t.Helper()
	shared.once.Do(func() { shared.server, shared.err = StartPostgres(PostgresOptions{}) })
	check(t, shared.err)
	dsn, err := shared.server.CreateDatabase()
	check(t, err)
	t.Cleanup(func() { check(t, shared.server.DropDatabase(dsn)) })
	return dsn
}

// SQLite returns the DSN of a database file that does not exist yet, in a
// directory that lasts as long as the test.
func SQLite(t testing.TB) string {
	return "sqlite://" + filepath.Join(t.TempDir(), "messenger.db")
}

// EachDatabase runs test on an empty database of each kind, as the parallel
// subtests "postgres" and "sqlite".
func EachDatabase(t *testing.T, test func(t *testing.T, dsn string)) {
	t.Helper()
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, Database(t))
	})
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		test(t, SQLite(t))
	})
}
