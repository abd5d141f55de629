package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/messenger/messenger/internal/testenv"
)

// A workload is one thing to measure.
type workload struct {
	name      string
	needs     abilities
	only      []string      // the contenders that take part; nil means all that can
	long      bool          // it runs only when named, or with -long
	roundTrip time.Duration // added to every exchange with PostgreSQL
	metrics   []metric
	// run returns a value for each metric.
	run func(t *trial) []float64
}

var (
	onlyOurs     = []string{messengerContender.name}
	oursAndRiver = []string{messengerContender.name, riverContender.name}
)

func (w workload) String() string { return w.name }

// A trial is one run of a workload by a contender, scripted from one goroutine.
// After its first failure every step does nothing and returns zero values, so
// a script needs no error handling.
type trial struct {
	ctx       context.Context
	abort     context.CancelCauseFunc // fails the trial from another goroutine
	plan      plan
	server    *testenv.Postgres
	workload  workload
	contender contender
	variation variation // for the children started from now on
	databases map[string]*sql.DB
	children  int
	cleanups  []func() error
	err       error
}

func (p plan) runTrial(ctx context.Context, server *testenv.Postgres, w workload, c contender) ([]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	t := &trial{ctx: ctx, abort: abort, plan: p, server: server, workload: w, contender: c, databases: map[string]*sql.DB{}}
	values := w.run(t)
	t.cleanUp(0)
	return values, t.err
}

// scope returns a function that ends the processes and databases begun from now
// on. A measurement defers it, so that they take nothing from the next one.
func (t *trial) scope() (end func()) {
	from := len(t.cleanups)
	return func() { t.cleanUp(from) }
}

func (t *trial) cleanUp(from int) {
	if t.err != nil {
		t.err = cmp.Or(context.Cause(t.ctx), t.err)
	}
	for _, cleanup := range slices.Backward(t.cleanups[from:]) {
		t.err = cmp.Or(t.err, cleanup())
	}
	t.cleanups = t.cleanups[:from]
}

func (t *trial) step(do func() error) {
	if t.err == nil {
		t.err = do()
	}
}

func (t *trial) onEnd(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

// scaled applies -scale to a number of messages.
func (t *trial) scaled(count int) int { return max(1, int(float64(count)*t.plan.scale)) }

// scaledTime applies -scale to a duration.
func (t *trial) scaledTime(d time.Duration) time.Duration {
	return time.Duration(float64(d) * t.plan.scale)
}

// require fails the trial unless ok.
func (t *trial) require(ok bool, format string, args ...any) {
	if !ok {
		t.step(func() error { return fmt.Errorf(format, args...) })
	}
}

func (t *trial) sleep(d time.Duration) {
	t.step(func() error {
		select {
		case <-time.After(d):
			return nil
		case <-t.ctx.Done():
			return t.ctx.Err()
		}
	})
}

// until returns when the first check that found done true began, so that the
// time that it takes is charged to nobody.
func (t *trial) until(pause time.Duration, done func() bool) time.Time {
	for {
		asked := time.Now()
		if done() || t.err != nil {
			return asked
		}
		t.sleep(pause)
	}
}

// directory returns an empty one that lasts as long as the trial.
func (t *trial) directory() (dir string) {
	t.step(func() (err error) {
		dir, err = os.MkdirTemp(t.plan.scratch, "")
		t.onEnd(func() error { return os.RemoveAll(dir) })
		return err
	})
	return dir
}
