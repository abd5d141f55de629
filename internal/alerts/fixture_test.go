package alerts_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/alerts"
	"github.com/messenger/messenger/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dsn string, transports ...config.Transport) *app.App {
	t.Helper()
	c := &config.Config{Database: dsn, Transports: append(transports, config.Transport{Name: "async"})}
	a, err := app.New(t.Context(), c, app.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	t.Cleanup(func() { must(t, a.Close()) })
	_, err = a.Migrate(t.Context())
	must(t, err)
	return a
}

// execute runs plain SQL, in which AGO stands for a minute ago.
func execute(t *testing.T, dsn, statement string) {
	t.Helper()
	driver, ago := "pgx", "now() - interval '1 minute'"
	if path, ok := strings.CutPrefix(dsn, "sqlite://"); ok {
		driver, dsn, ago = "sqlite3", path+"?_busy_timeout=30000", "datetime('now', '-1 minute')"
	}
	db, err := sql.Open(driver, dsn)
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), strings.ReplaceAll(statement, "AGO", ago))
	must(t, err)
}

const insertDead = `INSERT INTO messenger_messages (queue_name, origin, body, type, last_error`

// An inbox is a destination that keeps what it is told.
type inbox struct {
	mu  sync.Mutex
	got []alerts.Alert
}

func (in *inbox) take(_ context.Context, alert alerts.Alert) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.got = append(in.got, alert)
	return nil
}

func (in *inbox) all() []alerts.Alert {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.got)
}

func (in *inbox) total() (n int64) {
	for _, alert := range in.all() {
		n += alert.Count
	}
	return n
}

func (in *inbox) destination(name string) alerts.Destination {
	return alerts.Destination{Name: name, DeadLetters: true, CrashLoops: true, Format: alerts.AsJSON,
		Handle: func(ctx context.Context, e *messenger.Envelope) error {
			var alert alerts.Alert
			if err := json.Unmarshal(e.Received.Body, &alert); err != nil {
				return err
			}
			return in.take(ctx, alert)
		}}
}

func newWatch(a *app.App, crashes *alerts.CrashLoops, timing alerts.Timing, destinations ...alerts.Destination) *alerts.Watch {
	timing.Poll = 20 * time.Millisecond
	return alerts.New(alerts.Options{Bus: a.Bus, Store: a.Store, Logger: a.Logger, Destinations: destinations, CrashLoops: crashes, Timing: timing})
}

// watch runs until the returned function is called.
func watch(t *testing.T, a *app.App, timing alerts.Timing, destinations ...alerts.Destination) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = newWatch(a, new(alerts.CrashLoops), timing, destinations...).Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// lookOnce has each watch take its last look, all at once.
func lookOnce(t *testing.T, watches ...*alerts.Watch) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var running sync.WaitGroup
	for _, w := range watches {
		running.Go(func() { _ = w.Run(ctx) })
	}
	running.Wait()
}
