package doctor_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/doctor"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A system is an app with the transports high and low, and plain SQL beside it.
type system struct {
	*app.App
	t  *testing.T
	db *sql.DB
}

func connect(t *testing.T, dsn string) system {
	t.Helper()
	c := &config.Config{Database: dsn, Transports: []config.Transport{{Name: "high"}, {Name: "low"}}}
	return connectTo(t, c)
}

func connectTo(t *testing.T, c *config.Config, options ...app.Option) system {
	t.Helper()
	a, err := app.New(t.Context(), c, append(options, app.MustExist(), app.WithLogger(slog.New(slog.DiscardHandler)))...)
	must(t, err)
	driver, dsn := "pgx", c.Database
	if path, ok := c.SQLiteFile(); ok {
		driver, dsn = "sqlite3", path+"?_busy_timeout=30000"
	}
	db, err := sql.Open(driver, dsn)
	must(t, err)
	t.Cleanup(func() { _, _ = db.Close(), a.Close() })
	return system{a, t, db}
}

func setUp(t *testing.T, dsn string) system {
	t.Helper()
	a, err := app.New(t.Context(), &config.Config{Database: dsn}, app.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	_, err = a.Migrate(t.Context())
	must(t, err)
	must(t, a.Close())
	return connect(t, dsn)
}

// execute runs statements in which AGO stands for an hour ago.
func (s system) execute(statements ...string) {
	s.t.Helper()
	ago := "now() - interval '1 hour'"
	if s.Store.IsSQLite() {
		ago = "datetime('now', '-1 hour')"
	}
	for _, statement := range statements {
		_, err := s.db.ExecContext(s.t.Context(), strings.ReplaceAll(statement, "AGO", ago))
		must(s.t, err)
	}
}

func (s system) examine(plan doctor.Plan) doctor.Findings {
	return doctor.New(s.Bus, s.Store).Full(s.t.Context(), plan)
}

func (s system) consume(transports ...string) {
	var running sync.WaitGroup
	running.Go(func() { _, _ = s.Consume(s.t.Context(), transports) })
	s.t.Cleanup(running.Wait)
}

func want(t *testing.T, findings doctor.Findings, severity doctor.Severity, check string, words ...string) {
	t.Helper()
next:
	for _, f := range findings {
		for _, word := range words {
			if !strings.Contains(f.Problem+"; "+f.Remedy, word) {
				continue next
			}
		}
		if f.Severity == severity && f.Check == check && f.Remedy != "" {
			return
		}
	}
	t.Errorf("no %s %s with %q in %+v", severity, check, words, findings)
}

func TestASoundSystemHasNoFaultAndAMissingOneIsNotCreated(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		for range 2 {
			want(t, connect(t, dsn).examine(doctor.Plan{}), doctor.Fault, "schema", "migrate")
		}
		for _, f := range setUp(t, dsn).examine(doctor.Plan{Processes: 2, Consumed: []string{"high", "low"}}) {
			if f.Check != "durability" && f.Check != "old_transaction" || f.Severity != doctor.Advice { // the shared server's
				t.Errorf("got %+v", f)
			}
		}
	})
}

// Fault 29: doctor names a transport that a busier one starves, and one that nobody consumes.
func TestNeglectedTransportsAndStuckWork(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		s, worker := setUp(t, dsn), connect(t, dsn)
		s.execute(`INSERT INTO messenger_messages (queue_name, type, body, message_key, available_at) VALUES
			('high', 'slow', '{}', 'k', AGO), ('high', 'slow', '{}', 'k', AGO), ('high', 'slow', '{}', NULL, AGO),
			('low', 'slow', '{}', NULL, AGO), ('hihg', 'slow', '{}', NULL, AGO), ('failed', 'slow', '{}', NULL, AGO)`)
		want(t, s.examine(doctor.Plan{}), doctor.Fault, "unconsumed", "worker consume low")

		started := make(chan struct{}, 10)
		messenger.HandleRaw(worker.Bus, "slow", func(context.Context, *messenger.Envelope) error {
			started <- struct{}{}
			<-t.Context().Done()
			return nil
		})
		worker.consume("high", "low")
		<-started
		s.execute(`UPDATE messenger_messages SET delivered_at = AGO WHERE id = 1`)

		stats, err := ops.New(s.Bus, s.Store).Stats(t.Context())
		must(t, err)
		found := doctor.New(s.Bus, s.Store).Quick(t.Context(), stats)
		want(t, found, doctor.Fault, "starved", "low is starved", "high:3")
		want(t, found, doctor.Fault, "unconsumed", "hihg")
		want(t, found, doctor.Advice, "long_running", "message 1 (slow)", "worker cancel 1")
		want(t, found, doctor.Advice, "blocked_key", `"k"`, "1 waiting for message 1")
		want(t, found, doctor.Advice, "dead_letters", "failed show")
		if found[0].Severity != doctor.Fault || found.Faults() != 2 {
			t.Errorf("got %+v; want two faults first", found)
		}
	})
}

func TestATypeWithNoHandlerIsAFaultOnceThatIsCertain(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		s, worker := setUp(t, dsn), connect(t, dsn)
		messenger.HandleRaw(worker.Bus, "known", func(context.Context, *messenger.Envelope) error { return nil })
		s.execute(`INSERT INTO messenger_messages (queue_name, type, body) VALUES ('high', 'typo', '{}')`)
		plan := doctor.Plan{Consumed: []string{"high"}}
		want(t, s.examine(plan), doctor.Advice, "no_handler", `"typo"`)
		want(t, worker.examine(plan), doctor.Fault, "no_handler", `"typo"`)

		_, err := worker.Consume(t.Context(), []string{"high"}, app.Limit(1))
		must(t, err)
		want(t, s.examine(plan), doctor.Fault, "no_handler", "the workers of high")
	})
}

func TestALargeWALAndWakeUpsThatCannotBeSent(t *testing.T) {
	t.Parallel()
	s := setUp(t, testenv.SQLite(t))
	must(t, s.Store.Ready(t.Context()))
	path, _ := s.Config.SQLiteFile()
	must(t, os.Truncate(path+"-wal", 300<<20)) // sparse
	must(t, os.Remove(path+"-lock"))
	must(t, os.Symlink("missing/folder", path+"-lock"))
	found := s.examine(doctor.Plan{})
	want(t, found, doctor.Advice, "wal_size", "300M")
	want(t, found, doctor.Fault, "wake_ups", "-lock")
}

type weakBroker struct{ *memory.Store }

func (*weakBroker) Diagnose(context.Context) ([]string, error) {
	return []string{"it keeps nothing; make it"}, nil
}

func TestABrokerIsAskedForItsOwnFindings(t *testing.T) {
	t.Parallel()
	dsn := testenv.SQLite(t)
	setUp(t, dsn)
	s := connectTo(t, &config.Config{Database: dsn, Transports: []config.Transport{{Name: "a", DSN: "redis://weak"}}},
		app.WithStore("redis", func(*app.App, config.Transport) (transport.Store, error) {
			return &weakBroker{memory.New(memory.Options{})}, nil
		}))
	if got := fmt.Sprint(s.examine(doctor.Plan{})); got != "[{advice broker it keeps nothing make it}]" {
		t.Errorf("got %s", got)
	}
}
