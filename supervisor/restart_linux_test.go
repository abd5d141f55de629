package supervisor

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestWorkerGetsItsLinkAndPassesNothingOn(t *testing.T) {
	r := newRig(t)
	pool := r.pool("introspect "+strings.Repeat("secret", 100_000), 1)
	pool.TimeLimit, pool.Env = time.Hour, []string{"ROAST=dark", "TROUBLE=database\nunreachable"}
	r.run(Options{}, pool)

	r.awaitEvents("link", 1)
	r.until("the trouble shows", func() bool { return r.Status().Line() == "main: 1/1 running, database unreachable" })
	w := r.Status().Pools[0].Workers[0]
	equal(t, "link", r.events("link")[0], fmt.Sprintf("%d main %d 1h0m0s %d", w.ID, len(pool.Payload), w.PID))
	seen := string(must(os.ReadFile(r.path("seen"))))
	for text, want := range map[string]bool{"ROAST=dark": true, linkVariable: false, "secretsecret": false, "pipe:[": false} {
		equal(t, "a subprocess sees "+text, strings.Contains(seen, text), want)
	}
}

// Fault 44: a worker that leaves on purpose after every message is never backed off.
func TestPlannedExitsAreNoCrashes(t *testing.T) {
	r := newRig(t)
	r.run(Options{}, r.pool("recycle", 1))

	ids := make(map[int64]bool)
	for _, exit := range r.awaitExits(20) {
		if !exit.Planned || exit.Reason != "reached limit 1" || exit.ID <= 0 || ids[exit.ID] {
			t.Errorf("got %+v, want a planned exit with its reason and a new id", exit)
		}
		ids[exit.ID] = true
	}
	equal(t, "crashes", r.Status().Pools[0].Crashes, 0)
}

func TestCrashLoopIsReportedOnceAndRestartsGoOn(t *testing.T) {
	r := newRig(t)
	var loops atomic.Int32
	r.run(Options{Hooks: Hooks{CrashLoop: func(context.Context, Exit) { loops.Add(1) }}}, r.pool("crash", 1))

	exit := r.awaitExits(crashLoopStreak + 1)[0]
	equal(t, "cause", exit.Cause, "exit status 3")
	equal(t, "note", exit.Note, "message 7 ignored its timeout")
	equal(t, "planned", exit.Planned, false)
	equal(t, "crash loops", loops.Load(), 1)
	equal(t, "in the status line", strings.Contains(r.Status().Line(), "crash loop: exit status 3"), true)
}

// Fault 43: what a pool needs is missing at the start, and turns up later.
func TestPoolThatCannotStartIsTriedUntilItCan(t *testing.T) {
	r := newRig(t)
	pool := r.pool("", 1)
	pool.Command[0] = r.path("current")
	r.run(Options{}, pool)

	r.until("it has failed often", func() bool { return r.Status().Pools[0].Crashes > quickRestarts })
	equal(t, "cause", strings.HasPrefix(r.Status().Exits[0].Cause, "cannot start: "), true)
	check(os.Symlink(must(os.Executable()), r.path("current")))
	r.awaitState(Running, 1)
}

// Fault 2: once a worker is killed, nothing that it started may overlap the next delivery.
func TestSessionEndsBeforeTheExitHook(t *testing.T) {
	r := newRig(t)
	var subprocess atomic.Int64
	var survived atomic.Bool
	look := func(context.Context, Exit) { survived.Store(alive(int(subprocess.Load()))) }
	r.run(Options{Hooks: Hooks{Exited: look}}, r.pool("parent", 1))
	subprocess.Store(int64(r.awaitEvents("subprocess", 1)[0]))

	pid := r.awaitState(Running, 1)[0]
	check(syscall.Kill(pid, syscall.SIGKILL))
	exit := r.awaitExits(1)[0]
	equal(t, "subprocess survived", survived.Load(), false)
	equal(t, "pid", exit.PID, pid)
	equal(t, "cause", exit.Cause, "killed by SIGKILL")
	equal(t, "our doing", exit.Stopped, false)
	r.awaitEvents("started", 2)
}

func TestBlockedHooksStallNothing(t *testing.T) {
	r := newRig(t)
	pool := r.pool("recycle", 1)
	pool.Max = 2
	r.run(Options{Hooks: Hooks{
		Exited: func(ctx context.Context, _ Exit) { <-ctx.Done() },
		Load:   func(ctx context.Context, _ string) (Load, error) { <-ctx.Done(); return Load{}, ctx.Err() },
		Reload: func(ctx context.Context) ([]Pool, error) { <-ctx.Done(); return nil, ctx.Err() },
	}}, pool)
	r.Reload()

	r.awaitEvents("started", 5)
	r.cancel()
	r.awaitReturn()
}

func TestMemoryMaxCountsSubprocesses(t *testing.T) {
	r := newRig(t)
	pool := r.pool("hog", 1)
	pool.MemoryMax = 100 << 20
	r.run(Options{}, pool)

	exit := r.awaitExits(1)[0]
	equal(t, "cause", exit.Cause, "passed memory_max 100M")
	equal(t, "excused", exit.Planned || exit.Stopped, false)
}

func TestUnresponsiveWorkerIsKilled(t *testing.T) {
	for _, behaviour := range []string{"frozen", "deadlock"} {
		t.Run(behaviour, func(t *testing.T) {
			r := newRig(t)
			r.run(Options{Unresponsive: time.Second}, r.pool(behaviour, 1))
			if behaviour == "frozen" {
				check(syscall.Kill(r.awaitState(Running, 1)[0], syscall.SIGSTOP))
			}
			equal(t, "cause", r.awaitExits(1)[0].Cause, "stopped responding for 1s")
		})
	}
}

func TestSlowStartHasItsOwnLimit(t *testing.T) {
	r := newRig(t)
	r.hold("attach")
	r.run(Options{Unresponsive: time.Millisecond, StartTimeout: 500 * time.Millisecond}, r.pool("", 1))
	equal(t, "cause", r.awaitExits(1)[0].Cause, "did not start within 500ms")
}

// Fault 42: a worker that only finishes a long message is replaced while it does.
func TestDrainingWorkersAreReplacedUpToTheCap(t *testing.T) {
	r := newRig(t)
	r.hold("work")
	pool := r.pool("drain", 1)
	pool.MaxLingering = 2
	r.run(Options{}, pool)

	r.awaitState(Leaving, 3)
	r.awaitTurns(5)
	equal(t, "processes", len(r.Status().pids()), 3)
	r.release("work")
	r.awaitEvents("started", 4)
}

func TestForeignLimitsRetireBySIGTERM(t *testing.T) {
	for reason, limit := range map[string]func(*Pool){
		"reached time_limit 200ms": func(p *Pool) { p.TimeLimit = 200 * time.Millisecond },
		"passed memory_limit 1K":   func(p *Pool) { p.MemoryLimit = 1024 },
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t)
			pool := r.foreign("echo started $$ >>journal; exec sleep 600")
			limit(&pool)
			r.run(Options{}, pool)

			exit := r.awaitExits(1)[0]
			equal(t, "reason", exit.Reason, reason)
			equal(t, "cause", exit.Cause, "killed by SIGTERM")
			equal(t, "planned", exit.Planned, true)
			r.awaitEvents("started", 2)
		})
	}
}

func TestForeignCommandThatExitsAtOnceDoesNotSpin(t *testing.T) {
	r := newRig(t)
	begun := time.Now()
	r.run(Options{}, r.foreign("true"))
	r.awaitExits(4)
	if took := time.Since(begun); took < 750*time.Millisecond {
		t.Errorf("four starts in %s", took)
	}
}

func TestRestartReachesOnlyTheNamedPool(t *testing.T) {
	r := newRig(t)
	r.run(Options{}, r.pool("", 1), r.foreign("echo foreign $$ >>journal; exec sleep 600"))
	r.awaitEvents("foreign", 1)

	r.Restart("php")
	r.awaitEvents("foreign", 2)
	exits := r.awaitExits(1)
	equal(t, "exits", len(exits), 1)
	equal(t, "exit", exits[0].Pool+": "+exits[0].Reason, "php: restart requested")
	equal(t, "the other pool's state", len(r.inState(Leaving)), 0)
}
