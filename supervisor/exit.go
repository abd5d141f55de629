package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	quickRestarts   = 5
	crashLoopStreak = 10
	// stableAfter is the uptime that ends a streak of crashes.
	stableAfter = 30 * time.Second
	keptExits   = 50
)

// An Exit is the end of one worker.
type Exit struct {
	Pool string `json:"pool"`
	// ID is the worker's Link.ID.
	ID int64 `json:"id,string"`
	// PID is zero, for CrashLoop and Status, if the command could not be started.
	PID    int           `json:"pid"`
	At     time.Time     `json:"at"`
	Uptime time.Duration `json:"uptime_ns"`
	// Planned is true for exit status 0, and for death by our own SIGTERM.
	Planned bool `json:"planned"`
	// Stopped is true if we killed the worker because we were stopping.
	Stopped bool `json:"stopped"`
	// Cause is such as "exit status 3", "killed by SIGKILL" or "passed memory_max 512M".
	Cause string `json:"cause"`
	// Reason is what the worker gave to Link.Exiting, or else why it was retired.
	Reason string `json:"reason,omitempty"`
	// Note is what the worker last gave to Link.Note.
	Note string `json:"-"`
}

func (s *Supervisor) exited(w *worker, state *os.ProcessState) {
	p := w.pool
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })

	exit := Exit{
		Pool:   p.Name,
		ID:     w.id,
		PID:    w.process.Pid,
		At:     time.Now(),
		Uptime: time.Since(w.started),
		Cause:  "exit status unknown",
		Reason: cmp.Or(w.said.Reason, w.retiredFor),
		Note:   w.said.Note,
	}
	if state != nil {
		status, _ := state.Sys().(syscall.WaitStatus)
		w.judge(&exit, status)
	}
	s.record(w, exit)
	if hook := s.opts.Hooks.Exited; hook != nil {
		s.callHook(func(ctx context.Context) { hook(ctx, exit) })
	}
}

// judge fills in how the worker ended and whose doing that was.
func (w *worker) judge(exit *Exit, status syscall.WaitStatus) {
	switch sig := status.Signal(); {
	case status.Exited():
		const shellsSIGTERM = 128 + int(syscall.SIGTERM)
		exit.Cause = fmt.Sprintf("exit status %d", status.ExitStatus())
		exit.Planned = status.ExitStatus() == 0 || w.termed && status.ExitStatus() == shellsSIGTERM
	case sig == syscall.SIGKILL && w.killedFor != "":
		exit.Cause, exit.Stopped = w.killedFor, w.stopped
	default:
		exit.Cause = "killed by " + cmp.Or(unix.SignalName(sig), sig.String())
		exit.Planned = w.termed && sig == syscall.SIGTERM
		if !w.termed && (sig == syscall.SIGTERM || sig == syscall.SIGINT) {
			w.pool.holdUntil = exit.At.Add(signalHold)
		}
	}
}

// record counts and logs an exit, and leaves the worker's place vacant.
func (s *Supervisor) record(w *worker, exit Exit) {
	p := w.pool
	p.lastExit = &exit
	s.exits = append([]Exit{exit}, s.exits[:min(len(s.exits), keptExits-1)]...)

	streak := 0
	switch {
	case exit.Planned:
		w.log.Info("worker exited", "reason", cmp.Or(exit.Reason, exit.Cause))
	case exit.Stopped:
		w.log.Warn("worker did not finish", "cause", exit.Cause)
	default:
		p.crashes++
		streak = w.streak + 1
		w.log.Error("worker crashed", "cause", exit.describe(), "in_a_row", streak)
	}
	if !w.placed {
		return
	}
	p.restarts++
	delay := restartDelay(streak, exit.Uptime, w.ready, w.spec.Foreign)
	p.vacancies = append(p.vacancies, vacancy{until: exit.At.Add(delay), streak: streak})
	if streak >= crashLoopStreak && !p.looping {
		s.reportCrashLoop(p, exit)
	}
}

func (e Exit) describe() string {
	if e.Reason == "" {
		return e.Cause
	}
	return e.Cause + " (" + e.Reason + ")"
}

// restartDelay is how long a place stays vacant after streak crashes in a row,
// zero being a planned exit. It spaces starts, so uptime counts toward it.
func restartDelay(streak int, uptime time.Duration, wasReady, foreign bool) time.Duration {
	var spacing time.Duration
	switch {
	case streak == 0 && (foreign || !wasReady):
		spacing = 250 * time.Millisecond // it may exit at once every time
	case streak == 0:
	case streak <= quickRestarts:
		spacing = 20 * time.Millisecond
	default:
		// A worker that got ready was probably brought down by one piece of
		// work, and the rest is waiting. One that cannot start needs a person.
		ceiling := 15 * time.Second
		if wasReady {
			ceiling = time.Second
		}
		spacing = min(50*time.Millisecond<<min(streak-quickRestarts-1, 10), ceiling)
	}
	if foreign {
		// It cannot tell us that it left on a signal which is about to reach us too.
		return max(spacing-uptime, 50*time.Millisecond)
	}
	return max(spacing-uptime, 0)
}

func (s *Supervisor) reportCrashLoop(p *pool, last Exit) {
	p.looping = true
	s.log.Error("pool is in a crash loop; restarts go on", "pool", p.Name, "cause", last.describe())
	if hook := s.opts.Hooks.CrashLoop; hook != nil {
		s.callHook(func(ctx context.Context) { hook(ctx, last) })
	}
}
