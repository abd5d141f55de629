package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// Options say what a Supervisor runs. Only Pools is required.
type Options struct {
	Pools  []Pool
	Hooks  Hooks
	Logger *slog.Logger

	// Unresponsive is how long a worker may send no heartbeat before it is
	// killed. The default is one minute.
	Unresponsive time.Duration
	// StartTimeout takes its place until the worker has called Attach. The
	// default is five minutes.
	StartTimeout time.Duration

	// Watch lists files and folders in which a change causes a reload. Hidden
	// files are left out, and so is each absolute path that WatchIgnore accepts.
	Watch       []string
	WatchIgnore func(path string) bool
}

// A Pool is a number of identical worker processes.
type Pool struct {
	Name string
	// Command is the program and its arguments. It is looked up at each start,
	// so a new binary or a moved symlink takes effect.
	Command []string
	// Env holds NAME=value pairs to add to the supervisor's environment.
	Env []string
	Dir string
	// Payload reaches each worker over a pipe, so it may hold secrets.
	Payload []byte
	// Foreign marks a program that does not call Attach. It is ready once it
	// has lived for a second, and SIGTERM retires it.
	Foreign bool

	// Min and Max bound the number of workers. A Max of zero means Min.
	Min, Max int
	// MaxLingering caps the processes beyond Max that are being replaced or are
	// finishing their work. The default is three times Max.
	MaxLingering int
	// Grace is how long a worker may take after SIGTERM. SIGKILL follows
	// KillMargin later.
	Grace time.Duration

	// MemoryMax is the resident size in bytes, of a worker's whole session, past
	// which it is killed.
	MemoryMax int64
	// MemoryLimit is the size past which a foreign worker is retired.
	MemoryLimit int64
	// TimeLimit is shortened by up to a tenth for each worker, so that they do
	// not all leave together. A foreign worker is retired when its time is up;
	// any other must apply Link.TimeLimit itself.
	TimeLimit time.Duration
}

// Hooks connect a Supervisor to its application. Each is optional, and each
// call has its own goroutine, so blocking delays nothing else. The context ends
// after a minute, or a few seconds after the last worker has stopped.
type Hooks struct {
	// Exited is called once a worker and the rest of its session are dead.
	Exited func(ctx context.Context, exit Exit)
	// CrashLoop is called with the latest crash when a pool starts to crash
	// over and over, and not again until the pool has recovered.
	CrashLoop func(ctx context.Context, last Exit)
	// Reload returns the pools to run from now on. On an error the running
	// workers stay. Without this hook a reload rolls the same pools.
	Reload func(ctx context.Context) ([]Pool, error)
	// Load is asked every second about each pool whose Max is above its Min.
	// On an error the pool keeps its size.
	Load func(ctx context.Context, pool string) (Load, error)
}

// Load says how well a pool keeps up.
type Load struct {
	// Wait is the age of the oldest work that is due, or zero if there is none.
	Wait time.Duration
	// Idle is true if the pool's workers have room for more work.
	Idle bool
}

func checkPools(pools []Pool) error {
	seen := make(map[string]bool)
	for _, p := range pools {
		switch {
		case seen[p.Name]:
			return fmt.Errorf("two pools are named %q: rename one", p.Name)
		case len(p.Command) == 0:
			return fmt.Errorf("pool %q has no command: give it one", p.Name)
		case p.Min < 0, p.Max < 0, p.Max != 0 && p.Max < p.Min, p.Max == 0 && p.Min == 0:
			return fmt.Errorf("pool %q asks for %d to %d processes: max must be at least 1 and at least min", p.Name, p.Min, p.Max)
		}
		seen[p.Name] = true
	}
	return nil
}
