package ops

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/messenger/messenger/supervisor"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// handover is how long a pool may be empty while its only worker is replaced.
const handover = 500 * time.Millisecond

// Healthy reports whether a worker has reached the database within its lease,
// or a supervisor has whose pools are meant to be empty. No host means any.
func (o *Ops) Healthy(ctx context.Context, host string) (bool, error) {
	for began := time.Now(); ; time.Sleep(handover / 10) {
		alive, err := o.store.Workers(ctx)
		alive = slices.DeleteFunc(alive, func(w sqlqueue.Worker) bool { return w.Silent || host != "" && w.Host != host })
		healthy := slices.ContainsFunc(alive, func(w sqlqueue.Worker) bool { return !w.Supervisor || supervisorOf(w).needsNoWorkers() })
		if err != nil || healthy || len(alive) == 0 || time.Since(began) > handover {
			return healthy, err
		}
	}
}

// Status reads the supervisor's detail. What it cannot read, as from another release, stays zero.
func (s Supervisor) Status() (status supervisor.Status) {
	_ = json.Unmarshal(s.Detail, &status)
	return status
}

func (s Supervisor) needsNoWorkers() bool {
	pools := s.Status().Pools
	return len(pools) > 0 && !slices.ContainsFunc(pools, func(p supervisor.PoolStatus) bool { return p.Size > 0 })
}
