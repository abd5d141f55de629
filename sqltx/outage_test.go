package sqltx_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
)

const idleInTransaction = `pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`

func TestOnlyTheDatabasesOutageSparesAHandlerAFailure(t *testing.T) {
	const endOthers = `(SELECT pg_terminate_backend(pid, 60000) FROM ` + idleInTransaction + `) AS ended`
	postgres := []string{"pgx", "sql-postgres"}
	for name, test := range map[string]struct {
		drivers   []string
		handle    func(context.Context, *rig) error
		postponed bool
	}{
		"its statement loses the connection": {postgres, func(ctx context.Context, r *rig) error {
			r.count(endOthers)
			return exec(ctx, `INSERT INTO effects VALUES ('paid')`)
		}, true},
		"the record of its run loses the connection": {postgres, func(_ context.Context, r *rig) error {
			r.count(endOthers)
			return nil
		}, true},
		"the file is full": {[]string{"sql-sqlite"}, func(ctx context.Context, _ *rig) error {
			return exec(ctx, `PRAGMA max_page_count = 1; INSERT INTO effects VALUES (zeroblob(1000000))`)
		}, true},
		"another server hangs up": {postgres, func(context.Context, *rig) error { return io.ErrUnexpectedEOF }, false},
		"its own deadline breaks the connection": {postgres, func(ctx context.Context, _ *rig) error {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			return exec(ctx, `SELECT pg_sleep(60)`)
		}, false},
	} {
		for _, driver := range test.drivers {
			t.Run(name+"/"+driver, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, driver)
				messenger.Handle(r.bus, func(ctx context.Context, _ pay) error { return test.handle(ctx, r) }, messenger.With(r.transactional()))
				r.dispatch(pay{})
				err := r.bus.Receive(t.Context(), r.claim(1))
				if _, postponed := errors.AsType[*messenger.Advice](err); err == nil || postponed != test.postponed {
					t.Errorf("got %v, postponed: %t", err, postponed)
				}
			})
		}
	}
}

// stallBeforeCommit holds up each commit until the server has ended its session.
type stallBeforeCommit struct{ *rig }

func (s stallBeforeCommit) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	if query.SQL == "commit" {
		testenv.Eventually(s, "the session to end", func() bool { return s.count(idleInTransaction) == 0 })
	}
	return ctx
}

func (stallBeforeCommit) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestAStallJustBeforeTheCommitIsNoFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, "pgx")
	config := r.pool.Config()
	config.ConnConfig.Tracer = stallBeforeCommit{r}
	var err error
	r.pool, err = pgxpool.NewWithConfig(t.Context(), config)
	r.must(err)
	t.Cleanup(r.pool.Close)
	r.handleByActing()
	r.dispatch(pay{})
	wantPostponed(t, r.bus.Receive(t.Context(), r.claim(1)))
	r.wantActs(0)
}
