//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"syscall"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/tests/campaign/journal"
)

func (s *strike) killWorker(ctx context.Context) error {
	worker, from, err := s.signalWorker(ctx, syscall.SIGKILL)
	if err != nil {
		return err
	}
	return s.note(from, journal.Entry{Kind: journal.Killed, PID: worker.Pid})
}

func (s *strike) freezeWorker(ctx context.Context) error {
	worker, from, err := s.signalWorker(ctx, syscall.SIGSTOP)
	if err != nil {
		return err
	}
	defer s.frozen.Delete(worker.Pid)
	return s.thawLater(ctx, worker, from)
}

// signalWorker waits until there is a worker to take the signal, and freezes none twice.
func (s *strike) signalWorker(ctx context.Context, signal syscall.Signal) (worker *os.Process, at journal.Time, err error) {
	err = await(ctx, "a worker to signal", func() bool {
		workers := s.workers()
		if len(workers) == 0 {
			return false
		}
		if worker = workers[s.random.IntN(len(workers))]; signal == syscall.SIGSTOP {
			if _, taken := s.frozen.LoadOrStore(worker.Pid, true); taken {
				return false
			}
		}
		at = journal.Now()
		return worker.Signal(signal) == nil
	})
	return worker, at, err
}

func (s *strike) thawLater(ctx context.Context, frozen *os.Process, from journal.Time) (err error) {
	clock.Sleep(ctx, 5*poll) // for all its threads to stop
	blocksAll := s.database == sqlite && holdsWriteLock(frozen.Pid)
	s.linger(ctx)
	_ = frozen.Signal(syscall.SIGCONT) // another fault may have killed it
	if blocksAll {
		err = s.note(from, journal.Entry{Kind: journal.Outage})
	}
	return errors.Join(err, s.note(from, journal.Entry{Kind: journal.Frozen, PID: frozen.Pid}))
}

func holdsWriteLock(pid int) bool {
	locks, _ := os.ReadFile("/proc/locks") // without it the checker is only stricter
	return regexp.MustCompile(`WRITE +` + strconv.Itoa(pid) + ` `).Match(locks)
}

// withLeader gives a fault one of the hosts' leaders to itself.
func (s *strike) withLeader(hosts []*host, act func(h *host, from journal.Time) error) error {
	h := s.oneOf(hosts)
	h.leaderTurn.Lock()
	defer h.leaderTurn.Unlock()
	return act(h, journal.Now())
}

// killSupervisor excuses nothing: its workers must finish and leave.
func (s *strike) killSupervisor(ctx context.Context) error {
	return s.withLeader(s.supervisors, func(h *host, from journal.Time) error {
		h.kill()
		return errors.Join(s.note(from, journal.Entry{Kind: journal.Routine}), s.startSupervisor(ctx, h))
	})
}

func (s *strike) freezeSupervisor(ctx context.Context) error {
	return s.withLeader(s.supervisors, func(h *host, from journal.Time) error {
		if err := h.current().Signal(syscall.SIGSTOP); err != nil {
			return err
		}
		return s.thawLater(ctx, h.current().Process, from)
	})
}

// killHost leaves nobody to release the workers' messages, so their leases must run out.
func (s *strike) killHost(ctx context.Context) error {
	return s.withLeader(s.supervisors, func(h *host, from journal.Time) error {
		err := h.current().Signal(syscall.SIGSTOP)
		for _, worker := range h.workers() {
			if at := journal.Now(); worker.Kill() == nil {
				err = errors.Join(err, s.note(at, journal.Entry{Kind: journal.Killed, PID: worker.Pid}))
			}
		}
		h.kill()
		return errors.Join(err, s.note(from, journal.Entry{Kind: journal.Routine}), s.startSupervisor(ctx, h))
	})
}

func (s *strike) killProducer(ctx context.Context) error {
	return s.withLeader(s.producers, func(h *host, from journal.Time) error {
		h.kill()
		return errors.Join(s.note(from, journal.Entry{Kind: journal.Routine}), s.startProducer(ctx, h))
	})
}

func (s *strike) deployByStopWorkers(ctx context.Context) error {
	return s.deploy(func(h *host) error {
		return await(ctx, "stop-workers to get through", func() bool {
			return h.command(ctx, appRole, "stop-workers").Run() == nil || !clock.Sleep(ctx, failurePause)
		})
	})
}

func (s *strike) deployByReload(context.Context) error {
	return s.deploy(func(h *host) error { return h.current().Signal(syscall.SIGHUP) })
}

func (s *strike) deployByRestart(ctx context.Context) error {
	return s.deploy(func(h *host) error {
		if err := h.stop(ctx); err != nil {
			return err
		}
		return s.startSupervisor(ctx, h)
	})
}

// deploy points the link at the other release, and has workers started from it.
func (s *strike) deploy(replaceWorkers func(*host) error) error {
	return s.withLeader(s.supervisors, func(h *host, from journal.Time) error {
		return errors.Join(s.releases.deploy(), replaceWorkers(h), s.note(from, journal.Entry{Kind: journal.Routine}))
	})
}
