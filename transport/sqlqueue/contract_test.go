package sqlqueue_test

import (
	"flag"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
	"github.com/messenger/messenger/transport/transporttest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // most tests wait more than they work; the command line still decides
	testenv.Main(m)
}

// open returns a store that closes with the test.
func open(t testing.TB, dsn string, options sqlqueue.Options) *sqlqueue.Store {
	t.Helper()
	if options.Log == nil {
		options.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	store, err := sqlqueue.Open(dsn, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func TestContractOnSQLite(t *testing.T) {
	t.Parallel()
	transporttest.Run(t, func(t *testing.T) transport.Store { return open(t, testenv.SQLite(t), sqlqueue.Options{}) })
}

func TestContractOnPostgres(t *testing.T) {
	t.Parallel()
	contractInSchemas(t, testenv.Database(t))
}

// Fault 32: everything goes through PgBouncer in transaction mode.
func TestContractThroughPgBouncer(t *testing.T) {
	t.Parallel()
	contractInSchemas(t, testenv.NewPgBouncer(t, testenv.Database(t)).DSN())
}

// contractInSchemas gives each case a schema with an awkward name.
func contractInSchemas(t *testing.T, dsn string) {
	var schemas atomic.Int64
	transporttest.Run(t, func(t *testing.T) transport.Store {
		return open(t, dsn, sqlqueue.Options{Schema: fmt.Sprintf("My-Queue $1 @%d", schemas.Add(1))})
	})
}
