package sqlqueue_test

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/mattn/go-sqlite3"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A rig is a store with its tables, and an application's own connections to them.
type rig struct {
	*testing.T
	dsn     string
	options sqlqueue.Options
	store   *sqlqueue.Store
	db      *sql.DB
}

func newRig(t *testing.T, dsn string, options sqlqueue.Options) *rig {
	t.Helper()
	r := &rig{T: t, dsn: dsn, options: options, store: open(t, dsn, options), db: applicationDB(t, dsn)}
	r.must(r.store.Ready(t.Context()))
	return r
}

// eachRig runs a test on both databases, beside other tests.
func eachRig(t *testing.T, options sqlqueue.Options, test func(r *rig)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) { test(newRig(t, dsn, options)) })
}

func postgresRig(t *testing.T, options sqlqueue.Options) *rig {
	t.Parallel()
	return newRig(t, testenv.Database(t), options)
}

func applicationDB(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	driver := "pgx"
	if path, ok := strings.CutPrefix(dsn, "sqlite://"); ok {
		driver, dsn = "sqlite3", path+"?_busy_timeout=60000&_txlock=immediate&_synchronous=FULL"
	}
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// withRules gives the queue "q" its rules.
func withRules(rules sqlqueue.Rules) sqlqueue.Options {
	return sqlqueue.Options{Queues: map[string]sqlqueue.Rules{"q": rules}}
}

// elsewhere is the same database as another process sees it.
func (r *rig) elsewhere() *rig { return r.through(r.dsn) }

func (r *rig) through(dsn string) *rig {
	other := *r
	other.store = open(r.T, dsn, r.options)
	return &other
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// ok is must for a goroutine other than the test's.
func (r *rig) ok(err error) bool {
	r.Helper()
	if err != nil {
		r.Error(err)
	}
	return err == nil
}

func (r *rig) wantError(err error, words ...string) {
	r.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "\n") {
			r.Fatalf("got the error %v, want one line with %q", err, word)
		}
	}
}

func (r *rig) exec(query string, args ...any) {
	r.Helper()
	_, err := r.db.Exec(query, args...)
	r.must(err)
}

func (r *rig) number(query string, args ...any) (n int) {
	r.Helper()
	r.must(r.db.QueryRow(query, args...).Scan(&n))
	return n
}

func (r *rig) texts(query string, args ...any) (all []string) {
	r.Helper()
	rows, err := r.db.Query(query, args...)
	r.must(err)
	defer rows.Close()
	for rows.Next() {
		var text string
		r.must(rows.Scan(&text))
		all = append(all, text)
	}
	r.must(rows.Err())
	return all
}

// rows counts the messages that meet a condition.
func (r *rig) rows(where string) int {
	r.Helper()
	return r.number(`SELECT count(*) FROM messenger_messages WHERE ` + where)
}

func (r *rig) wantRows(want int, where string) {
	r.Helper()
	if got := r.rows(where); got != want {
		r.Fatalf("%d rows have %s, want %d", got, where, want)
	}
}

// fill inserts n rows by plain SQL. The values may use i, which counts from 1.
func (r *rig) fill(n int, columns, values string) {
	r.Helper()
	r.exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ` + strconv.Itoa(n) + `)
		INSERT INTO messenger_messages (type, body, ` + columns + `) SELECT 't', 'filler', ` + values + ` FROM n`)
}

// note is a message for the queue "q".
func note(body string) transport.Message {
	return transport.Message{Queue: "q", Type: "t", Body: []byte(body)}
}

func noteTo(queue, body string) transport.Message {
	m := note(body)
	m.Queue = queue
	return m
}

func noteWithKey(body, key string, mode transport.KeyMode) transport.Message {
	m := note(body)
	m.Key, m.KeyMode = key, mode
	return m
}

func (r *rig) send(messages ...transport.Message) []transport.Receipt {
	r.Helper()
	receipts, err := r.store.Send(r.Context(), messages)
	r.must(err)
	return receipts
}

// sendLate sends in a transaction that it leaves open.
func (r *rig) sendLate(messages ...transport.Message) (*sql.Tx, []transport.Receipt) {
	r.Helper()
	tx, err := r.db.BeginTx(r.Context(), nil)
	r.must(err)
	receipts, err := r.store.InSQL(tx).Send(r.Context(), messages)
	r.must(err)
	return tx, receipts
}

// A holder is a worker's lease.
type holder struct {
	*rig
	transport.Lease
	id      int64
	queues  []string
	arrived chan string
	leave   func()
}

// frozen returns a lease that nobody renews, as that of a stopped process.
func (r *rig) frozen(queues ...string) *holder {
	if len(queues) == 0 {
		queues = []string{"q"}
	}
	h := &holder{rig: r, id: 1 + rand.Int64N(1<<52), queues: queues, arrived: make(chan string, 1000)}
	h.Lease = r.store.Lease(transport.Worker{ID: h.id, Host: "test", Queues: queues})
	return h
}

func (r *rig) live(queues ...string) *holder { return r.frozen(queues...).thaw() }

// thaw keeps the lease until leave, or the end of the test.
func (h *holder) thaw() *holder {
	ctx, cancel := context.WithCancel(context.Background())
	kept := make(chan error)
	go func() { kept <- h.Keep(ctx, h.hear) }()
	h.leave = sync.OnceFunc(func() {
		cancel()
		h.ok(<-kept)
	})
	h.Cleanup(h.leave)
	return h
}

func (h *holder) hear(notice transport.Notice) {
	if notice.Kind == transport.Arrived {
		select {
		case h.arrived <- notice.Queue:
		default:
		}
	}
}

func (h *holder) upTo(count int) transport.Claim {
	return transport.Claim{Queues: h.queues, Count: count, Ready: count, Bytes: 8 << 20}
}

func (h *holder) claim(count int) []*transport.Delivery {
	h.Helper()
	claimed, err := h.Claim(h.Context(), h.upTo(count))
	h.must(err)
	return claimed.Deliveries
}

// take waits for the messages with these bodies, in this order.
func (h *holder) take(bodies ...string) (got []*transport.Delivery) {
	h.Helper()
	testenv.Eventually(h, strings.Join(bodies, ", "), func() bool {
		got = append(got, h.claim(len(bodies)-len(got))...)
		return len(got) == len(bodies)
	})
	if !slices.Equal(bodiesOf(got), bodies) {
		h.Fatalf("claimed %.40q, want %q", bodiesOf(got), bodies)
	}
	return got
}

func (h *holder) one(body string) *transport.Delivery {
	h.Helper()
	return h.take(body)[0]
}

func (h *holder) nothing() {
	h.Helper()
	for range 3 {
		if got := h.claim(10); len(got) > 0 {
			h.Fatalf("claimed %.40q, want nothing", bodiesOf(got))
		}
	}
}

// settle wants every settlement to be accepted.
func (h *holder) settle(settlements ...transport.Settlement) {
	h.Helper()
	settled, err := h.Settle(h.Context(), settlements)
	h.must(err)
	if len(settled.Refused) > 0 {
		h.Fatalf("the store refused to settle %.40q", bodiesOf(settled.Refused))
	}
}

func (h *holder) finish(deliveries ...*transport.Delivery) {
	h.Helper()
	h.settle(ending(transport.Done, deliveries...)...)
}

// crash does what a supervisor does for a process that has died.
func (h *holder) crash() int64 {
	h.Helper()
	freed, err := h.store.Release(h.Context(), h.id, "signal: killed")
	h.must(err)
	return freed
}

// ending settles each delivery alike. A retry is due at once.
func ending(action transport.Action, deliveries ...*transport.Delivery) (all []transport.Settlement) {
	for _, d := range deliveries {
		s := transport.Settlement{Delivery: d, Action: action, Queue: "failed", Record: d.Record}
		if action == transport.Retry || action == transport.Dead {
			s.Record.Failures++
			s.Record.History = d.History.With(transport.Attempt{At: time.Now(), Error: "no beans"})
		}
		all = append(all, s)
	}
	return all
}

func retryIn(delay time.Duration, d *transport.Delivery) transport.Settlement {
	s := ending(transport.Retry, d)[0]
	s.Delay = delay
	return s
}

func bodiesOf(deliveries []*transport.Delivery) (bodies []string) {
	for _, d := range deliveries {
		bodies = append(bodies, string(d.Body))
	}
	return bodies
}

// work claims and settles as a worker does, until finished. It may run in any goroutine.
func (h *holder) work(batch int, finished func() bool, handle func(*transport.Delivery) transport.Settlement) {
	for deadline := time.Now().Add(time.Minute); !finished() && !h.Failed(); {
		if time.Now().After(deadline) {
			h.Errorf("gave up with these left: %q", h.texts(`SELECT id || ' turn ' || turn || ' parked ' || parked FROM messenger_messages LIMIT 20`))
			return
		}
		claimed, err := h.Claim(h.Context(), h.upTo(batch))
		if h.ok(err); len(claimed.Deliveries) == 0 {
			time.Sleep(2 * time.Millisecond)
			continue
		}
		var settlements []transport.Settlement
		for _, d := range claimed.Deliveries {
			settlements = append(settlements, handle(d))
		}
		if settled, err := h.Settle(h.Context(), settlements); h.ok(err) && len(settled.Refused) > 0 {
			h.Errorf("the store refused to settle %.40q", bodiesOf(settled.Refused))
		}
	}
}

func succeed(d *transport.Delivery) transport.Settlement { return ending(transport.Done, d)[0] }

// together runs n calls of work at once, and waits for them.
func together(n int, work func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { work(i) })
	}
	all.Wait()
}
