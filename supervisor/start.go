package supervisor

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/messenger/messenger/internal/proc"
)

// lastWordsPatience bounds the wait for a dead worker's pipe to close, which a
// process that escaped its session could put off for ever.
const lastWordsPatience = 500 * time.Millisecond

// start puts a new worker in a place. Failing to is a crash like any other.
func (s *Supervisor) start(p *pool, streak int) {
	w := &worker{
		pool:      p,
		spec:      p.Pool,
		id:        1 + rand.Int64N(math.MaxInt64), //nolint:gosec // unique, not secret
		log:       s.log.With("pool", p.Name),
		started:   time.Now(),
		timeLimit: stagger(p.TimeLimit, p.started),
		retired:   make(chan struct{}),
		streak:    streak,
		placed:    true,
	}
	p.started++

	launch := s.launchLinked
	if p.Foreign {
		launch = s.launchForeign
	}
	if err := launch(w, command(p.Pool)); err != nil {
		s.record(w, Exit{Pool: p.Name, ID: w.id, At: time.Now(), Cause: "cannot start: " + err.Error()})
		return
	}
	p.workers = append(p.workers, w)
	w.log.Debug("worker started")
}

// stagger shortens the nth worker's limit by up to a tenth. Multiples of the
// golden ratio spread any run of workers evenly.
func stagger(limit time.Duration, n int) time.Duration {
	_, share := math.Modf(float64(n) * math.Phi)
	return limit - time.Duration(share*float64(limit/10))
}

func command(spec Pool) *exec.Cmd {
	cmd := exec.Command(spec.Command[0], spec.Command[1:]...) //nolint:gosec,noctx // the operator's command, which the loop ends
	cmd.Dir = spec.Dir
	cmd.Env = append(proc.WithoutSystemd(cmd.Environ()), spec.Env...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Its own session hides it from Ctrl-C, and marks all that it starts as its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (s *Supervisor) launchForeign(w *worker, cmd *exec.Cmd) error {
	proc.TermWithParent(cmd.SysProcAttr)
	if err := w.launch(cmd); err != nil {
		return err
	}
	go func() {
		state := w.bury(cmd)
		s.post(s.done, func() { s.exited(w, state) })
	}()
	return nil
}

func (s *Supervisor) launchLinked(w *worker, cmd *exec.Cmd) error {
	theirOrders, orders, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closeAll(theirOrders)
	reports, theirReports, err := os.Pipe()
	if err != nil {
		closeAll(orders)
		return err
	}
	defer closeAll(theirReports)

	cmd.ExtraFiles = []*os.File{theirOrders, theirReports}
	cmd.Env = append(cmd.Env, linkVariable+"=1")
	if err := w.launch(cmd); err != nil {
		closeAll(orders, reports)
		return err
	}

	hungUp := make(chan struct{})
	go s.sendOrders(w, orders, hungUp)
	go s.readReports(w, reports, hungUp)
	go func() {
		state := w.bury(cmd)
		select {
		case <-hungUp:
		case <-time.After(lastWordsPatience):
		}
		closeAll(orders, reports)
		s.post(s.done, func() { s.exited(w, state) })
	}()
	return nil
}

func (w *worker) launch(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	w.process = cmd.Process
	w.log = w.log.With("pid", cmd.Process.Pid)
	return nil
}

// bury waits for the worker to exit and ends what is left of its session.
func (w *worker) bury(cmd *exec.Cmd) *os.ProcessState {
	_ = cmd.Wait() // the state says more than the error
	if err := proc.EndSession(cmd.Process.Pid); err != nil {
		w.log.Error("cannot end what the worker left running", "error", err)
	}
	return cmd.ProcessState
}

// sendOrders ignores write errors: they mean that the worker has exited.
func (s *Supervisor) sendOrders(w *worker, orders *os.File, hungUp <-chan struct{}) {
	out := json.NewEncoder(orders)
	_ = out.Encode(hello{
		ID:        w.id,
		Pool:      w.spec.Name,
		Payload:   w.spec.Payload,
		TimeLimit: w.timeLimit,
		Heartbeat: min(s.opts.Unresponsive/10, time.Second),
	})
	select {
	case <-w.retired:
		_ = out.Encode(order{Retire: true})
	case <-hungUp:
	}
}

func (s *Supervisor) readReports(w *worker, reports *os.File, hungUp chan<- struct{}) {
	defer close(hungUp)
	for in := json.NewDecoder(reports); ; {
		var r report
		if in.Decode(&r) != nil {
			return
		}
		s.post(s.done, func() { w.hear(r) })
	}
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close() // a pipe has nothing to flush
	}
}
