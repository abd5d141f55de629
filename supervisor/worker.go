package supervisor

import (
	"log/slog"
	"os"
	"syscall"
	"time"
)

// signalHold keeps a pool from starting workers after somebody else signalled
// one: the same signal is probably on its way to the supervisor.
const signalHold = 500 * time.Millisecond

// A worker is the loop's view of one child process.
type worker struct {
	pool      *pool
	spec      Pool // as it was when the worker started
	id        int64
	process   *os.Process
	log       *slog.Logger
	started   time.Time
	timeLimit time.Duration
	retired   chan struct{} // closing it sends the order over the link
	streak    int

	placed   bool
	attached bool
	ready    bool
	leaving  bool
	silence  time.Duration
	memory   int64
	said     report

	retiredFor string
	termed     bool
	killAt     time.Time
	killedFor  string
	stopped    bool
}

func (w *worker) serving() bool { return w.ready && !w.leaving }

// hear takes in a report from the worker's link.
func (w *worker) hear(r report) {
	if r.Signalled && !w.said.Signalled && !w.termed {
		w.pool.holdUntil = time.Now().Add(signalHold)
	}
	if r.Draining && !w.said.Draining {
		w.log.Debug("worker is draining")
		if w.placed {
			w.pool.restarts++
		}
		w.placed, w.leaving = false, true
	}
	w.said, w.ready, w.attached, w.silence = r, r.Ready, true, 0
}

// retire asks the worker to finish what it is running, however long that takes.
func (w *worker) retire(reason string) {
	if w.leaving {
		return
	}
	w.leaving, w.retiredFor = true, reason
	w.log.Debug("retiring worker", "reason", reason)
	if w.spec.Foreign {
		w.terminate()
	} else {
		close(w.retired)
	}
}

func (w *worker) stop(killAt time.Time) {
	w.placed, w.leaving, w.killAt = false, true, killAt
	w.terminate()
}

// terminate sends SIGTERM once, as many programs take a second for an order to abort.
func (w *worker) terminate() {
	if !w.termed {
		w.termed = true
		w.signal(syscall.SIGTERM)
		w.signal(syscall.SIGCONT) // a frozen process cannot act on it
	}
}

func (w *worker) kill(cause string) {
	if w.killedFor == "" {
		w.killedFor, w.leaving = cause, true
		w.signal(syscall.SIGKILL)
	}
}

func (w *worker) killToStop(cause string) {
	if w.killedFor == "" {
		w.stopped = true
		w.kill(cause)
	}
}

func (w *worker) signal(sig syscall.Signal) {
	_ = w.process.Signal(sig) // fails only once the process has exited, which the loop will hear of
}
