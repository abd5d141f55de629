package app_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var quiet = app.WithLogger(slog.New(slog.DiscardHandler))

func tryOpen(t *testing.T, yaml string, options ...app.Option) (*app.App, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(yaml), 0o600))
	a, err := app.Open(t.Context(), path, append(options, quiet)...)
	if err == nil {
		t.Cleanup(func() { must(t, a.Close()) })
	}
	return a, err
}

func open(t *testing.T, yaml string, options ...app.Option) *app.App {
	t.Helper()
	a, err := tryOpen(t, yaml, options...)
	must(t, err)
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v; want one with %q", err, text)
	}
}

func dispatch(t *testing.T, a *app.App, types ...string) {
	t.Helper()
	for _, messageType := range types {
		_, err := a.Bus.Dispatch(t.Context(), messenger.Raw{Type: messageType})
		must(t, err)
	}
}

func depth(t *testing.T, a *app.App, queue string) transport.Depth {
	t.Helper()
	depths, err := a.Store.Depth(t.Context(), []string{queue})
	must(t, err)
	return depths[0]
}

// record notes the type of every message handled, for a consumer with a concurrency of 1.
func record(a *app.App) *[]string {
	var handled []string
	messenger.HandleRaw(a.Bus, "*", func(_ context.Context, e *messenger.Envelope) error {
		handled = append(handled, e.MessageType())
		return nil
	})
	return &handled
}

func TestOpenConnectsOnFirstUse(t *testing.T) {
	t.Parallel()
	a := open(t, `{transports: {async: {}}, routing: {"*": async}}`)
	file, _ := a.Config.SQLiteFile()
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("Open made the file: %v", err)
	}
	dispatch(t, a, "a")
	if _, err := os.Stat(file); err != nil {
		t.Error(err)
	}
}

func TestMustExistCreatesNoFile(t *testing.T) {
	t.Parallel()
	a := open(t, `{transports: {async: {}}}`, app.MustExist())
	file, _ := a.Config.SQLiteFile()
	wantError(t, a.Store.Ready(t.Context()), file)
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the file was made: %v", err)
	}
}

func TestAnApplicationsOwnDatabaseTakesThePlaceOfTheConfigs(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var own app.Option
		if file, ok := strings.CutPrefix(dsn, "sqlite://"); ok {
			db, err := sql.Open("sqlite3", file)
			must(t, err)
			defer func() { must(t, db.Close()) }()
			own = app.WithDB(db)
		} else {
			pool, err := pgxpool.New(t.Context(), dsn)
			must(t, err)
			defer pool.Close()
			own = app.WithPool(pool)
		}
		a, err := app.New(t.Context(), &config.Config{
			Dir:        t.TempDir(),
			Transports: []config.Transport{{Name: "async"}},
			Routes:     []config.Route{{Pattern: "*", Transports: []string{"async"}}},
		}, own, quiet)
		must(t, err)
		dispatch(t, a, "a")
		must(t, a.Close())

		if due := depth(t, open(t, "database: "+dsn), "async").Due; due != 1 {
			t.Errorf("the application's database holds %d messages; want 1", due)
		}
	})
}

func TestOpenRefusesWhatAStoreWouldIgnore(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		`dsn: "sync://", delay: 1s`:                                 "transports.t.delay: sync:// does not support",
		`dsn: "sync://", ttl: 1s`:                                   "transports.t.ttl",
		`dsn: "in-memory://", rate_limit: {limit: 1, interval: 1s}`: "transports.t.rate_limit",
		`dsn: "in-memory://", max_concurrency: 1`:                   "transports.t.max_concurrency",
		`dsn: "in-memory://", keep_handled: 1d`:                     "transports.t.keep_handled",
		`dsn: "in-memory://", ttl: 1s`:                              `"failed", which is in another store`,
		`ttl: 1s, on_expire: other`:                                 `"other", which is in another store`,
		`dsn: "sqlite://other.db"`:                                  "no database of its own",
	} {
		_, err := tryOpen(t, `transports: {other: "in-memory://", t: {`+settings+`}}`)
		wantError(t, err, want)
	}
}

func TestWhatAProducerDoesNotUseMayBeIncomplete(t *testing.T) {
	t.Parallel()
	a := open(t, `
transports: {async: {}, unset: "${APP_TEST_UNSET}", broker: "amqp://localhost"}
routing: {a: async, b: unset, c: broker}
handlers: {a: {http: {url: "${APP_TEST_UNSET}"}}}`)
	dispatch(t, a, "a")
	for messageType, want := range map[string]string{"b": "APP_TEST_UNSET", "c": "no store for amqp://"} {
		_, err := a.Bus.Dispatch(t.Context(), messenger.Raw{Type: messageType})
		wantError(t, err, want)
		_, err = a.Consume(t.Context(), []string{a.Bus.Route(messageType)[0].Name})
		wantError(t, err, want)
	}
}

type closingStore struct {
	*memory.Store
	closed int
}

func (s *closingStore) Close() error {
	s.closed++
	return nil
}

func TestASuppliedStoreIsUsedAndClosedOnce(t *testing.T) {
	t.Parallel()
	store := &closingStore{Store: memory.New(memory.Options{})}
	a := open(t, `{transports: {one: "amqp://localhost", two: "amqp://localhost"}, routing: {"*": [one, two]}}`,
		app.WithStore("amqp", func(*app.App, config.Transport) (transport.Store, error) { return store, nil }))
	dispatch(t, a, "a")
	must(t, a.Close())
	if copies := slices.Concat(store.Messages("one"), store.Messages("two")); len(copies) != 2 || store.closed != 1 {
		t.Errorf("got %d copies and %d closes; want 2 and 1", len(copies), store.closed)
	}
}

func TestWithoutAutoSetupOnlyMigrateCreatesTheFile(t *testing.T) {
	a := open(t, `{auto_setup: false, transports: {async: {}}, routing: {a: async}}`)
	_, err := a.Bus.Dispatch(t.Context(), messenger.Raw{Type: "a"})
	wantError(t, err, "worker migrate")
	if files, _ := os.ReadDir(a.Config.Dir); len(files) != 1 {
		t.Errorf("after a refused dispatch the folder holds %v", files)
	}
	_, err = a.Migrate(t.Context())
	must(t, err)
	dispatch(t, a, "a")
}
