package doctrine_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/doctrine"
	"github.com/messenger/messenger/transport/sqlqueue"
	"github.com/messenger/messenger/transport/transporttest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a store, and a way to its table that does not go through it.
type rig struct {
	*testing.T
	*doctrine.Store
	db  *sql.DB
	log logBuffer
}

type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) has(text string) bool {
	b.Lock()
	defer b.Unlock()
	return strings.Contains(b.text.String(), text)
}

func open(t *testing.T, dsn string, options doctrine.Options) *rig {
	t.Helper()
	r, driver, address := &rig{T: t}, "pgx", dsn
	if path, ok := strings.CutPrefix(dsn, "sqlite://"); ok {
		driver, address = "sqlite3", path
	}
	r.db = must[*sql.DB](t)(sql.Open(driver, address))
	check(t, r.db.Ping()) // which creates a SQLite file
	options.Log = slog.New(slog.NewTextHandler(&r.log, nil))
	r.Store = must[*doctrine.Store](t)(doctrine.Open(dsn, options))
	t.Cleanup(func() { check(t, errors.Join(r.Close(), r.db.Close())) })
	return r
}

func eachDatabase(t *testing.T, options doctrine.Options, test func(*rig)) {
	t.Parallel()
	options.Queues = map[string]doctrine.Queue{"async": {Name: "default"}}
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		r := open(t, dsn, options)
		check(t, r.Migrate(t.Context()))
		test(r)
	})
}

func (r *rig) exec(statement string, args ...any) {
	r.Helper()
	must[sql.Result](r.T)(r.db.Exec(statement, args...))
}

func (r *rig) text(query string) (text string) {
	r.Helper()
	check(r.T, r.db.QueryRow(query).Scan(&text))
	return text
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) }

func (r *rig) insert(body, headers string, at time.Time) {
	r.Helper()
	r.exec(`INSERT INTO messenger_messages (body, headers, queue_name, created_at, available_at) VALUES ($1, $2, 'default', $3, $3)`, body, headers, stamp(at))
}

type worker struct {
	*rig
	transport.Lease
	id int64
}

// worker returns a lease that handles the type "ours", and that nothing keeps yet.
func (r *rig) worker() *worker {
	id := 1 + rand.Int64N(1<<52)
	return &worker{r, r.Lease(transport.Worker{ID: id, Queues: []string{"async"}, Handles: func(t string) bool { return t == "ours" }}), id}
}

func (w *worker) kept() *worker {
	var keeper sync.WaitGroup
	keeper.Go(func() { _ = w.Keep(w.Context(), func(transport.Notice) {}) })
	w.Cleanup(keeper.Wait)
	return w
}

func (w *worker) claim() []*transport.Delivery {
	w.Helper()
	claim := transport.Claim{Queues: []string{"async"}, Count: 1, Bytes: 1 << 20}
	return must[transport.Claimed](w.T)(w.Claim(w.Context(), claim)).Deliveries
}

func (w *worker) next() *transport.Delivery {
	w.Helper()
	var got []*transport.Delivery
	testenv.Eventually(w.T, "a message", func() bool { got = w.claim(); return len(got) > 0 })
	return got[0]
}

func (w *worker) settle(s transport.Settlement) (refused bool) {
	w.Helper()
	return len(must[transport.Settled](w.T)(w.Settle(w.Context(), []transport.Settlement{s})).Refused) > 0
}

const ours = `{"type":"ours"}`

func TestContract(t *testing.T) {
	t.Parallel()
	seconds := transporttest.Granularity(time.Second)
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		transporttest.Run(t, func(t *testing.T) transport.Store { return open(t, testenv.SQLite(t), doctrine.Options{}).Store }, seconds)
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		dsn, tables := testenv.Database(t), new(atomic.Int64)
		transporttest.Run(t, func(t *testing.T) transport.Store {
			return open(t, dsn, doctrine.Options{Table: fmt.Sprintf("Shop%d.messenger_messages", tables.Add(1))}).Store
		}, seconds)
	})
}

func TestLeavesOtherTypesAndReadsThemOnce(t *testing.T) {
	eachDatabase(t, doctrine.Options{}, func(r *rig) {
		const foreign = 12_000 // more than a page
		r.exec(fmt.Sprintf(`INSERT INTO messenger_messages (body, headers, queue_name, created_at, available_at)
			WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
			SELECT '{}', '{"type":"theirs"}', 'default', '2020-01-01 00:00:00', '2020-01-01 00:00:00' FROM n`, foreign))
		r.insert("1", ours, time.Now())
		asked := 0
		w := &worker{rig: r, Lease: r.Lease(transport.Worker{ID: 1, Queues: []string{"async"}, Handles: func(t string) bool { asked++; return t == "ours" }})}
		w.settle(transport.Settlement{Delivery: w.next(), Action: transport.Done})
		r.insert("2", ours, time.Date(2019, 1, 1, 0, 0, 0, 0, time.UTC)) // a late commit, behind the cursor
		w.settle(transport.Settlement{Delivery: w.next(), Action: transport.Done})

		if !must[bool](r.T)(w.Drained(r.Context())) || asked != foreign+2 {
			r.Errorf("not drained, or %d rows were read where there were %d", asked, foreign+2)
		}
		if got := r.text(`SELECT count(*) FROM messenger_messages WHERE delivered_at IS NULL AND headers = '{"type":"theirs"}'`); got != fmt.Sprint(foreign) {
			r.Errorf("%s of PHP's rows are untouched, want %d", got, foreign)
		}
	})
}

func TestUnreadableRowsAreKeptFromPHP(t *testing.T) {
	eachDatabase(t, doctrine.Options{}, func(r *rig) {
		w := r.worker()
		for _, headers := range []string{ours, "[]", "{}", "nonsense", `{"type":`, ` {"type": "ours"}`} {
			r.insert("<xml/>", headers, time.Now())
			w.settle(transport.Settlement{Delivery: w.next(), Action: transport.Release})
			if got := r.text(`SELECT headers FROM messenger_messages ORDER BY id DESC LIMIT 1`); got != headers {
				r.Errorf("released, the headers %q are %q", headers, got)
			}
			d := w.next()
			if d.Defect == nil {
				r.Errorf("a row with the headers %q has no defect", headers)
			}
			w.settle(transport.Settlement{Delivery: d, Action: transport.Dead, Queue: "failed", Record: transport.Record{Origin: "async"}})
		}
		if got := r.text(`SELECT count(*) FROM messenger_messages WHERE queue_name = 'failed.unreadable' AND body = '<xml/>'`); got != "6" {
			r.Errorf("%s dead letters are beside the failure transport, want 6", got)
		}
	})
}

func TestFollowsRedeliverTimeout(t *testing.T) {
	eachDatabase(t, doctrine.Options{}, func(r *rig) {
		w := r.worker()
		r.insert("{}", ours, time.Now())
		r.exec(`UPDATE messenger_messages SET delivered_at = $1`, stamp(time.Now().Add(-59*time.Minute)))
		if len(w.claim()) > 0 {
			r.Fatal("claimed a row that PHP holds")
		}
		r.exec(`UPDATE messenger_messages SET delivered_at = $1`, stamp(time.Now().Add(-61*time.Minute)))
		d := w.next()

		r.exec(`UPDATE messenger_messages SET delivered_at = $1`, stamp(time.Now().Add(time.Minute))) // as PHP's claim does
		freed := must[int64](r.T)(r.Release(r.Context(), w.id, "killed"))
		if freed != 0 || !w.settle(transport.Settlement{Delivery: d, Action: transport.Done}) {
			r.Error("freed or settled a row that PHP has claimed since")
		}
	})
}

func TestReleaseCountsACrash(t *testing.T) {
	eachDatabase(t, doctrine.Options{}, func(r *rig) {
		r.insert("{}", ours, time.Now())
		r.insert("{}", ours, time.Now())
		dead, alive := r.worker(), r.worker()
		lost, _ := dead.next(), alive.next()
		if freed := must[int64](r.T)(r.Release(r.Context(), dead.id, "killed")); freed != 1 {
			r.Errorf("freed %d rows, want 1", freed)
		}
		if d := alive.next(); d.ID != lost.ID || d.Crashes != 1 || d.LoneCrashes != 1 || d.Failures != 0 || d.History.Last().Error != "killed" {
			r.Errorf("got %+v", d)
		}
	})
}

func TestSilentWorkerLosesItsRowsAndALiveOneKeepsThem(t *testing.T) {
	eachDatabase(t, doctrine.Options{Lease: 3 * time.Second}, func(r *rig) {
		r.insert("{}", ours, time.Now())
		r.insert("{}", ours, time.Now())
		alive := r.worker().kept()
		kept, lost := alive.next(), r.worker().next()
		if d := r.worker().kept().next(); d.ID != lost.ID || d.Crashes != 1 {
			r.Errorf("got message %s with %d crashes, want %s with 1", d.ID, d.Crashes, lost.ID)
		}
		if alive.settle(transport.Settlement{Delivery: kept, Action: transport.Done}) {
			r.Error("a worker that kept its claim alive lost it")
		}
	})
}

func TestWritesInItsZoneAndNoticesAnother(t *testing.T) {
	eachDatabase(t, doctrine.Options{Timezone: time.FixedZone("west", -5*3600)}, func(r *rig) {
		must[[]transport.Receipt](r.T)(r.Send(r.Context(), []transport.Message{{Queue: "async", Type: "ours", Body: []byte("{}")}}))
		written := must[time.Time](r.T)(time.Parse(time.DateTime, r.text(`SELECT CAST(created_at AS text) FROM messenger_messages`)))
		if behind := time.Since(written).Round(time.Hour); behind != 5*time.Hour {
			r.Errorf("the time is %s behind UTC, want 5h", behind)
		}
		r.insert("{}", ours, time.Now())
		r.worker().kept()
		testenv.Eventually(r.T, "a warning", func() bool { return r.log.has("skew=5h") })
	})
}

func TestSetupRefusals(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		refuses := func(options doctrine.Options, cause string) {
			_, err := open(t, dsn, options).Depth(t.Context(), nil)
			if _, ok := errors.AsType[*transport.SetupError](err); !ok || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want a set-up error with %q", err, cause)
			}
		}
		refuses(doctrine.Options{ManualSetup: true}, "auto_setup is off")
		own := must[*sqlqueue.Store](t)(sqlqueue.Open(dsn, sqlqueue.Options{}))
		defer own.Close()
		check(t, own.Ready(t.Context()))
		refuses(doctrine.Options{}, "the worker's own")
	})
}

func TestLeavesASQLiteFileAsItIs(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	dsn := "sqlite://" + filepath.Join(folder, "shop.db")
	missing := must[*doctrine.Store](t)(doctrine.Open(dsn, doctrine.Options{}))
	defer missing.Close()
	if err := missing.Migrate(context.Background()); err == nil {
		t.Error("created the application's database")
	}
	r := open(t, dsn, doctrine.Options{})
	check(t, r.Migrate(t.Context()))
	if files, _ := os.ReadDir(folder); len(files) != 1 || r.text("PRAGMA journal_mode") != "delete" {
		t.Errorf("the folder has %v, or the journal mode has changed", files)
	}
}
