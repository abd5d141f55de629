package app_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const sleepers = "\npools: {sleepers: {command: [sleep, '600']}}"

func supervise(t *testing.T, a *app.App, options app.SupervisorOptions) *app.Supervisor {
	t.Helper()
	s, err := a.NewSupervisor(options)
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- s.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
	return s
}

// awaitNewProcess returns the pid of the pool's only process, once that is not old.
func awaitNewProcess(t *testing.T, s *app.Supervisor, old int) (pid int) {
	t.Helper()
	testenv.Eventually(t, "a new process", func() bool {
		if pools := s.Status().Pools; len(pools) == 1 && len(pools[0].Workers) == 1 {
			pid = pools[0].Workers[0].PID
		}
		return pid != 0 && pid != old
	})
	return pid
}

func TestStopWorkersRestartsACommandPoolEachTime(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		a := open(t, "database: "+dsn+sleepers)
		s := supervise(t, a, app.SupervisorOptions{})
		pid := awaitNewProcess(t, s, 0)
		for range 2 {
			var asked []sqlqueue.Worker
			testenv.Eventually(t, "the pool's lease", func() bool {
				asked, _ = a.Store.StopWorkers(t.Context(), "")
				return len(asked) > 0
			})
			if asked[0].Pool != "sleepers" || len(asked) > 1 {
				t.Fatalf("asked %+v; want only the pool", asked)
			}
			must(t, a.Store.AwaitWorkers(t.Context(), asked))
			pid = awaitNewProcess(t, s, pid)
		}
		testenv.Eventually(t, "the supervisor's account of its pools", func() bool {
			workers, _ := a.Store.Workers(t.Context())
			return slices.ContainsFunc(workers, func(w sqlqueue.Worker) bool { return w.Supervisor && strings.Contains(w.Detail, "sleepers") })
		})
	})
}

func TestAReloadMovesTheJobsToTheNewConfigButNotToAnotherDatabase(t *testing.T) {
	t.Parallel()
	database := "database: " + testenv.SQLite(t)
	var next, running atomic.Pointer[config.Config]
	withJob := func(a *app.App) *app.App {
		a.Background(func(ctx context.Context) error {
			if !running.CompareAndSwap(nil, a.Config) {
				t.Error("the jobs of two configs overlap")
			}
			<-ctx.Done()
			running.Store(nil)
			return nil
		})
		return a
	}
	s := supervise(t, withJob(open(t, database+sleepers)), app.SupervisorOptions{
		NextConfig: func(context.Context) ([]byte, error) { return next.Load().Snapshot() },
		Open: func(ctx context.Context, c *config.Config) (*app.App, error) {
			a, err := app.New(ctx, c, quiet)
			return withJob(a), err
		},
	})
	pid := awaitNewProcess(t, s, 0)

	next.Store(open(t, "database: sqlite://elsewhere.db"+sleepers).Config)
	s.Reload()
	testenv.Eventually(t, "the refusal", func() bool { return strings.Contains(s.Status().ReloadError, "restart the supervisor") })

	next.Store(open(t, database+sleepers+"\nfailure_transport: dead").Config)
	s.Reload()
	awaitNewProcess(t, s, pid)
	testenv.Eventually(t, "the new config's job", func() bool {
		c := running.Load()
		return c != nil && c.FailureTransport == "dead"
	})
}

// Fault 44: a memory limit below a fresh worker's size is an error, not a pool that restarts for ever.
func TestAnImpossibleMemoryLimitStopsTheStart(t *testing.T) {
	t.Parallel()
	a := open(t, `{transports: {async: {}}, pools: {main: {consume: [async], memory_limit: 2M}}}`)
	_, err := a.NewSupervisor(app.SupervisorOptions{})
	wantError(t, err, "pools.main: memory_limit is 2M")
}

func TestASupervisorStopsForTablesThatWaitingWillNotBring(t *testing.T) {
	t.Parallel()
	s, err := open(t, "auto_setup: false\ndatabase: "+testenv.Database(t)+sleepers).NewSupervisor(app.SupervisorOptions{})
	must(t, err)
	wantError(t, s.Run(t.Context()), "worker migrate")
}
