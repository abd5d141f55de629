package app

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/internal/version"
	"github.com/messenger/messenger/supervisor"
	"github.com/messenger/messenger/transport"
)

// Blameless is the [supervisor.Link.Note] of a worker whose exit is no fault of
// the messages that it still holds.
const Blameless = "blameless"

const releasePause = 250 * time.Millisecond

// SupervisorOptions say what a [Supervisor] runs.
type SupervisorOptions struct {
	// Pools names some of the config's pools. With none, all run.
	Pools []string
	// Command starts a binary built on package cli. [ConsumeArgs] are added to it.
	Command []string
	// Watch lists files and folders in which a change causes a reload.
	Watch []string

	// NextConfig returns the snapshot of a checked config for a reload. Workers
	// get those very bytes, so they may hold settings that this process lacks.
	NextConfig func(ctx context.Context) ([]byte, error)
	// Open builds the app whose background jobs run once the config has changed.
	Open func(ctx context.Context, c *config.Config) (*App, error)
}

// A Supervisor runs a config's pools, and ties them to its database.
type Supervisor struct {
	*supervisor.Supervisor
	options SupervisorOptions

	home     *App // the first, whose database no reload may change
	current  atomic.Pointer[App]
	snapshot []byte    // of current's config; reloads take turns
	reloaded chan *App // to follow
}

// NewSupervisor checks the pools, and returns a supervisor that is yet to be run.
func (a *App) NewSupervisor(options SupervisorOptions) (*Supervisor, error) {
	if err := a.CheckPools(options.Pools); err != nil {
		return nil, err
	}
	snapshot, err := a.Config.Snapshot()
	if err != nil {
		return nil, err
	}
	pools, err := supervisedPools(a.Config, snapshot, options)
	if err != nil {
		return nil, err
	}
	s := &Supervisor{options: options, home: a, snapshot: snapshot, reloaded: make(chan *App)}
	s.current.Store(a)
	hooks := supervisor.Hooks{Exited: s.release, CrashLoop: s.crashLoop, Load: s.load}
	if options.NextConfig != nil {
		hooks.Reload = s.reload
	}
	s.Supervisor, err = supervisor.New(supervisor.Options{
		Pools: pools, Hooks: hooks, Logger: a.Logger, Watch: options.Watch, WatchIgnore: databaseFiles(a.Config),
		Unresponsive: unresponsiveAfter(a.Config.Lease),
	})
	return s, err
}

// unresponsiveAfter follows the lease, which says how soon the operator wants a
// dead worker found, but never takes a short stall for death.
func unresponsiveAfter(lease time.Duration) time.Duration {
	return min(max(4*lease, 10*time.Second), time.Minute)
}

// databaseFiles matches a SQLite file, the log and the locks beside it, and a
// folder that is yet to be made for them.
func databaseFiles(c *config.Config) func(path string) bool {
	file, ok := c.SQLiteFile()
	if !ok {
		return nil
	}
	folder := filepath.Dir(file)
	_, missing := os.Stat(folder)
	return func(path string) bool { return strings.HasPrefix(path, file) || missing != nil && path == folder }
}

// Run supervises until ctx ends. It sits out a database's outage, but stops for
// a fault in its set-up, which would only crash every worker.
func (s *Supervisor) Run(ctx context.Context) error {
	ctx, stopWorkers := context.WithCancel(ctx)
	defer stopWorkers()
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	var setupErr error
	running.Go(func() {
		setupErr = s.keepOwnLease(background)
		stopWorkers()
	})
	running.Go(func() { s.follow(background) })

	s.home.Logger.Info("supervisor started", "pid", os.Getpid(), "version", version.String(), "database", s.home.Store.String())
	defer s.home.Logger.Info("supervisor stopped")
	err := s.Supervisor.Run(ctx)
	stopBackground()
	running.Wait()
	return errors.Join(err, setupErr)
}

// release frees what a worker held. If the database stays away, the worker's lease runs out instead.
func (s *Supervisor) release(ctx context.Context, exit supervisor.Exit) {
	if !s.holdsMessages(exit.Pool) {
		return
	}
	cause := "the worker crashed: " + exit.Cause
	// A worker that leaves by itself says why. With no reason, a handler has ended the process.
	if exit.Planned && exit.Reason != "" || exit.Stopped || exit.Note == Blameless {
		cause = ""
	}
	for {
		freed, err := s.releaseEverywhere(ctx, exit.ID, cause)
		if freed > 0 {
			s.home.Logger.Info("freed the messages of a worker that has ended", "pool", exit.Pool, "pid", exit.PID, "count", freed)
		}
		if _, hopeless := errors.AsType[*transport.SetupError](err); err == nil || hopeless || !clock.Sleep(ctx, releasePause) {
			return
		}
	}
}

func (s *Supervisor) releaseEverywhere(ctx context.Context, worker int64, cause string) (int64, error) {
	freed, err := s.home.Store.Release(ctx, worker, cause)
	for _, table := range s.current.Load().SymfonyTables() {
		more, tableErr := table.Release(ctx, worker, cause)
		freed, err = freed+more, errors.Join(err, tableErr)
	}
	return freed, err
}

func (s *Supervisor) holdsMessages(pool string) bool {
	return len(s.current.Load().pool(pool).Command) == 0
}

// pool returns the zero Pool for a name that the config no longer has.
func (a *App) pool(name string) config.Pool {
	for _, p := range a.Config.Pools {
		if p.Name == name {
			return p
		}
	}
	return config.Pool{}
}
