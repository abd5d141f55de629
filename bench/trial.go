package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/messenger/messenger/internal/testenv"
)

// A workload is one thing to measure.
type workload struct {
	name    string
	needs   abilities
	metrics []metric
	// run returns a value for each metric.
	run func(t *trial) []float64
}

func (w workload) String() string { return w.name }

// A trial is one run of a workload by a contender, scripted from one goroutine.
// After its first failure every step does nothing and returns zero values, so
// a script needs no error handling.
type trial struct {
	ctx       context.Context
	plan      plan
	server    *testenv.Postgres
	workload  workload
	contender contender
	children  int
	cleanups  []func() error
	err       error
}

func (p plan) runTrial(ctx context.Context, server *testenv.Postgres, w workload, c contender) ([]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	t := &trial{ctx: ctx, plan: p, server: server, workload: w, contender: c}
	values := w.run(t)
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.err = cmp.Or(t.err, cleanup())
	}
	return values, t.err
}

func (t *trial) step(do func() error) {
	if t.err == nil {
		t.err = do()
	}
}

func (t *trial) onEnd(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

// scaled applies -scale to a number of messages.
func (t *trial) scaled(count int) int { return max(1, int(float64(count)*t.plan.scale)) }

// database returns the DSN of a new database of the kind that the workload needs.
func (t *trial) database() (dsn string) {
	t.step(func() (err error) {
		if t.workload.needs&onSQLite == 0 {
			dsn, err = t.server.CreateDatabase()
			t.onEnd(func() error { return t.server.DropDatabase(dsn) })
			return err
		}
		dir, err := os.MkdirTemp("", "messenger-bench-")
		dsn = sqliteScheme + filepath.Join(dir, "bench.db")
		t.onEnd(func() error { return os.RemoveAll(dir) })
		return err
	})
	return dsn
}

// checkpoint keeps the cost of setting up out of the time that follows.
func (t *trial) checkpoint(dsn string) {
	if strings.HasPrefix(dsn, sqliteScheme) {
		t.step(func() error {
			db, err := openSQLite(dsn)
			if err != nil {
				return err
			}
			defer db.Close()
			_, err = db.ExecContext(t.ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
			return err
		})
	} else {
		t.execute(dsn, "CHECKPOINT")
	}
}

// execute runs sql on a PostgreSQL connection that stays open until the trial ends.
func (t *trial) execute(dsn, sql string) {
	t.step(func() error {
		conn, err := pgx.Connect(t.ctx, dsn)
		if err != nil {
			return err
		}
		t.onEnd(func() error { return conn.Close(t.ctx) })
		_, err = conn.Exec(t.ctx, sql)
		return err
	})
}
