package supervisor

import (
	"context"
	"fmt"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/proc"
	"github.com/messenger/messenger/internal/units"
)

const (
	measureEvery = 200 * time.Millisecond
	// foreignStartup is how long a foreign worker must live to count as ready.
	foreignStartup = time.Second
)

// police applies every limit, given the time that we watched since the last call.
func (s *Supervisor) police(now time.Time, watched time.Duration) {
	for w := range s.workers {
		uptime := now.Sub(w.started)
		if uptime >= stableAfter {
			w.streak = 0
		}
		if !w.killAt.IsZero() && now.After(w.killAt) {
			w.killToStop(fmt.Sprintf("killed for outlasting grace %s", w.spec.Grace))
		}
		if w.spec.MemoryMax > 0 && w.memory > w.spec.MemoryMax {
			w.kill("passed memory_max " + units.FormatSize(w.spec.MemoryMax))
		}
		if w.spec.Foreign {
			w.policeForeign(uptime)
		} else {
			s.policeSilence(w, watched)
		}
	}
}

func (w *worker) policeForeign(uptime time.Duration) {
	fresh := !w.ready
	w.ready = uptime >= foreignStartup
	switch {
	case w.timeLimit > 0 && uptime >= w.timeLimit:
		w.retire("reached time_limit " + w.spec.TimeLimit.String())
	case w.ready && w.spec.MemoryLimit > 0 && w.memory > w.spec.MemoryLimit:
		if fresh {
			w.log.Error("memory_limit is below the size of a fresh worker: raise it",
				"memory_limit", units.FormatSize(w.spec.MemoryLimit), "memory", human.Size(w.memory))
		}
		w.retire("passed memory_limit " + units.FormatSize(w.spec.MemoryLimit))
	}
}

func (s *Supervisor) policeSilence(w *worker, watched time.Duration) {
	w.silence += watched
	switch {
	case w.attached && w.silence > s.opts.Unresponsive:
		w.kill("stopped responding for " + s.opts.Unresponsive.String())
	case !w.attached && w.silence > s.opts.StartTimeout:
		w.kill("did not start within " + s.opts.StartTimeout.String())
	}
}

// measureMemory keeps each worker's size up to date. It stays off the loop,
// as reading about a process can block on that process.
func (s *Supervisor) measureMemory(ctx context.Context) {
	for warned := false; clock.Sleep(ctx, measureEvery); {
		resident, err := proc.SessionResident(s.Status().pids())
		if err != nil && !warned {
			warned = true
			s.log.Warn("cannot measure workers, so the supervisor applies no memory limit", "error", err)
		}
		s.post(ctx.Done(), func() {
			for w := range s.workers {
				w.memory = resident[w.process.Pid]
			}
		})
	}
}
