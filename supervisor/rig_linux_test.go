package supervisor

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

const patience = time.Minute

// A rig is a folder for workers to run in, and their supervisor.
type rig struct {
	*Supervisor
	t      *testing.T
	dir    string
	cancel context.CancelFunc

	mu    sync.Mutex
	exits []Exit
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return &rig{t: t, dir: t.TempDir()}
}

func (r *rig) pool(behaviour string, size int) Pool {
	return Pool{
		Name: "main", Command: []string{must(os.Executable()), "worker"}, Dir: r.dir,
		Payload: []byte(behaviour), Min: size, Grace: patience,
	}
}

func (r *rig) foreign(script string) Pool {
	return Pool{Name: "php", Command: []string{"sh", "-c", script}, Dir: r.dir, Foreign: true, Min: 1, Grace: patience}
}

func (r *rig) run(opts Options, pools ...Pool) {
	hook := opts.Hooks.Exited
	opts.Hooks.Exited = func(ctx context.Context, exit Exit) {
		if hook != nil {
			hook(ctx, exit)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.exits = append(r.exits, exit)
	}
	opts.Pools, opts.Logger = pools, slog.New(slog.NewTextHandler(r.t.Output(), nil))
	r.Supervisor = must(New(opts))
	r.killMargin = 0

	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() { check(r.Run(ctx)) }()
	r.t.Cleanup(func() {
		r.Hurry()
		r.awaitReturn()
	})
}

func (r *rig) awaitReturn() {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		r.t.Fatal("Run did not return")
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitTurns lets the loop take n turns, in which it would do what it must not.
func (r *rig) awaitTurns(n int) {
	r.t.Helper()
	for range n {
		before := r.status.Load()
		r.until("the loop turns", func() bool { return r.status.Load() != before })
	}
}

func (r *rig) inState(state State) []int {
	var pids []int
	for _, p := range r.Status().Pools {
		for _, w := range p.Workers {
			if w.State == state {
				pids = append(pids, w.PID)
			}
		}
	}
	return pids
}

func (r *rig) awaitState(state State, n int) (pids []int) {
	r.t.Helper()
	r.until(strconv.Itoa(n)+" are "+string(state), func() bool { pids = r.inState(state); return len(pids) == n })
	return pids
}

func (r *rig) exited() []Exit {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]Exit(nil), r.exits...)
}

func (r *rig) awaitExits(n int) []Exit {
	r.t.Helper()
	r.until(strconv.Itoa(n)+" have exited", func() bool { return len(r.exited()) >= n })
	return r.exited()
}

// events returns the rest of each journal line that starts with event.
func (r *rig) events(event string) []string {
	text, _ := os.ReadFile(r.path("journal"))
	var found []string
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, event+" "); ok {
			found = append(found, strings.TrimSpace(rest))
		}
	}
	return found
}

// awaitEvents returns the first number after each of at least n events.
func (r *rig) awaitEvents(event string, n int) []int {
	r.t.Helper()
	r.until(strconv.Itoa(n)+" have "+event, func() bool { return len(r.events(event)) >= n })
	var numbers []int
	for _, rest := range r.events(event) {
		numbers = append(numbers, must(strconv.Atoi(strings.Fields(rest)[0])))
	}
	return numbers
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }
func (r *rig) hold(stage string)       { check(os.WriteFile(r.path("hold-"+stage), nil, 0o600)) }
func (r *rig) release(stage string)    { check(os.Remove(r.path("hold-" + stage))) }

func alive(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	return err == nil && stat.State != "Z"
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
