package app

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/internal/proc"
	"github.com/messenger/messenger/internal/version"
	"github.com/messenger/messenger/supervisor"
	"github.com/messenger/messenger/transport"
)

const exitPoll = 50 * time.Millisecond

// keepOwnLease shows the supervisor to operators, and makes it reap dead workers.
func (s *Supervisor) keepOwnLease(ctx context.Context) error {
	holder := newLeaseHolder()
	holder.Supervisor = true
	holder.Status = func() transport.Status {
		detail, _ := json.Marshal(s.Status()) // plain data always encodes
		memory, _ := proc.OwnResident()       // only for show
		return transport.Status{Memory: memory, Detail: string(detail)}
	}
	return s.home.Store.Lease(holder).Keep(ctx, func(transport.Notice) {})
}

func newLeaseHolder() transport.Worker {
	host, _ := os.Hostname()                                                                                       // only a label
	return transport.Worker{ID: 1 + rand.Int64N(1<<53-1), Host: host, PID: os.Getpid(), Version: version.String()} //nolint:gosec // unique, not secret
}

// commandLeases stand in for the pools of other programs, so that stop-workers reaches them.
func (s *Supervisor) commandLeases(a *App) (jobs []Job) {
	pools, _ := choosePools(a.Config, s.options.Pools) // they were chosen from this config before
	for _, p := range pools {
		if len(p.Command) > 0 {
			jobs = append(jobs, func(ctx context.Context) error {
				s.restartOnRequest(ctx, p.Name)
				return nil
			})
		}
	}
	return jobs
}

// restartOnRequest takes a new lease after each request, as a stopped one stays
// stopped. The old one lasts until its processes have left, for those who wait.
func (s *Supervisor) restartOnRequest(ctx context.Context, pool string) {
	var leases sync.WaitGroup
	defer leases.Wait()
	for {
		holder := newLeaseHolder()
		holder.Pool, holder.Stoppable = pool, true
		holder.Status = func() transport.Status { return transport.Status{Memory: memoryOf(s.workersOf(pool))} }
		held, giveUp := context.WithCancel(ctx)
		asked, ask := context.WithCancel(held)
		leases.Go(func() {
			_ = s.home.Store.Lease(holder).Keep(held, func(n transport.Notice) { // our own lease reports the same fault
				if n.Kind == transport.StopRequested {
					ask()
				}
			})
		})
		if <-asked.Done(); ctx.Err() != nil {
			giveUp()
			return
		}
		leaving := s.workersOf(pool)
		s.Restart(pool)
		leases.Go(func() {
			s.awaitExits(ctx, pool, leaving)
			giveUp()
		})
	}
}

func (s *Supervisor) workersOf(pool string) []supervisor.WorkerStatus {
	for _, p := range s.Status().Pools {
		if p.Name == pool {
			return p.Workers
		}
	}
	return nil
}

func (s *Supervisor) awaitExits(ctx context.Context, pool string, leaving []supervisor.WorkerStatus) {
	isLeaving := func(running supervisor.WorkerStatus) bool {
		return slices.ContainsFunc(leaving, func(w supervisor.WorkerStatus) bool { return w.ID == running.ID })
	}
	for slices.ContainsFunc(s.workersOf(pool), isLeaving) {
		if !clock.Sleep(ctx, exitPoll) {
			return
		}
	}
}

func memoryOf(workers []supervisor.WorkerStatus) (bytes int64) {
	for _, w := range workers {
		bytes += w.Memory
	}
	return bytes
}
