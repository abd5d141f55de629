package sqlqueue_test

import (
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// backlogs are ways to have many rows that no claim or settle should read.
var backlogs = map[string][2]string{
	"future":        {"queue_name, available_at", "'q', '2999-01-01'"},
	"future keyed":  {"queue_name, available_at, message_key, key_mode", "'q', '2999-01-01', 'k' || i, (ARRAY['ordered', 'latest', 'unique'])[1 + i % 3]"},
	"blocked":       {"queue_name, message_key, parked", "'q', 'busy', true"},
	"paused":        {"queue_name", "'paused'"},
	"dead":          {"queue_name, origin, message_key, key_mode", "'failed', 'q', 'k' || i, 'latest'"},
	"due, in low":   {"queue_name", "'low'"},
	"keyed, in low": {"queue_name, message_key", "'low', 'k' || i % 1000"},
}

// Fault 26: many blocked, paused, future or dead rows lie ahead of a due one.
// Fault 34: the plans date from when the table was empty. No statement reads
// more than a few pages.
func TestPlansHoldAsTheTableFills(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t, testenv.PostgresOptions{
		Settings: []string{"shared_preload_libraries=pg_stat_statements", "autovacuum=off"},
	})
	for name, statistics := range map[string]string{
		"empty": "VACUUM ANALYZE",
		"small": `INSERT INTO messenger_messages (queue_name, type, body, message_key) VALUES ('q', 't', '', 'k');
			ANALYZE; DELETE FROM messenger_messages`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn, err := server.CreateDatabase()
			if err != nil {
				t.Fatal(err)
			}
			r := newRig(t, dsn, sqlqueue.Options{})
			limited := *r
			limited.options = withRules(sqlqueue.Rules{MaxConcurrency: 99, Rate: sqlqueue.Rate{Limit: 1e6, Interval: time.Second, Burst: 99}, KeepHandled: time.Hour})
			stores := []*rig{r, limited.elsewhere()}
			tour := func() {
				for _, store := range stores {
					store.tourHotPaths()
				}
			}
			r.exec(`CREATE EXTENSION pg_stat_statements`)
			r.exec(`INSERT INTO messenger_queues (queue_name, paused) VALUES ('paused', true)`)
			r.exec(statistics)
			tour()

			for _, backlog := range backlogs {
				r.fill(15_000, backlog[0], backlog[1])
			}
			r.wantFewPages("with the old plans", 20, tour)
			r.exec(`ANALYZE`)
			tour()
			r.wantFewPages("with fresh statistics", 20, tour)
		})
	}
}

// wantFewPages holds each statement of work to far fewer pages than any one backlog has.
func (r *rig) wantFewPages(when string, leastStatements int, work func()) {
	r.Helper()
	const thisDatabase = `(SELECT oid FROM pg_database WHERE datname = current_database())`
	r.exec(`SELECT pg_stat_statements_reset(0, ` + thisDatabase + `, 0)`)
	work()
	// A send scans nothing, and writes to several indexes for each of its rows.
	const pages = `(shared_blks_hit + shared_blks_read) / CASE WHEN query LIKE 'INSERT%messenger_messages (queue_name%' THEN greatest(rows, calls) ELSE calls END`
	const ours = ` FROM pg_stat_statements WHERE dbid = ` + thisDatabase + `
		AND query LIKE '%messenger_%' AND query NOT LIKE '%AS front%'` // the reaper's search reads its queue by design
	for _, costly := range r.texts(`SELECT ` + pages + ` || ' pages: ' || query` + ours + ` AND ` + pages + ` > 60`) {
		r.Errorf("%s, %s", when, costly)
	}
	if n := r.number(`SELECT count(*)` + ours); n < leastStatements {
		r.Errorf("only %d statements were measured", n)
	}
}

// tourHotPaths runs every statement of sending, claiming, settling and reaping, and leaves no due row.
func (r *rig) tourHotPaths() {
	h := r.frozen("paused", "q", "low")
	for _, action := range []transport.Action{transport.Release, transport.Retry, transport.Dead} {
		for _, mode := range []transport.KeyMode{"", transport.Ordered, transport.Latest, transport.Unique} {
			m := noteWithKey("m", string(mode), mode)
			r.send(m)
			h.settle(ending(action, h.one("m"))...)
			if action == transport.Dead {
				r.send(m)
			}
			h.finish(h.one("m"))
		}
	}

	r.send(noteWithKey("1", "k", transport.Ordered), noteWithKey("2", "k", transport.Ordered), version("v1"), version("v2"))
	doomed := r.frozen("paused", "q")
	doomed.one("1")
	for range 4 {
		doomed.claim(1)
	}
	_, err := r.frozen().Drained(r.Context())
	r.must(err)
	doomed.crash()
	h.queues = doomed.queues
	for _, body := range []string{"1", "2", "v2"} {
		h.finish(h.one(body))
	}
}
