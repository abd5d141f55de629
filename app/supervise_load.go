package app

import (
	"context"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/supervisor"
)

// idleWait is the wait below which a pool has room to spare.
const idleWait = 100 * time.Millisecond

// load is the longest wait among a pool's transports.
func (s *Supervisor) load(ctx context.Context, pool string) (supervisor.Load, error) {
	a := s.current.Load()
	var longest time.Duration
	for _, share := range a.pool(pool).Consume {
		t, _ := a.Bus.Transport(share.Transport)
		wait, err := a.waitIn(ctx, t)
		if err != nil {
			return supervisor.Load{}, err
		}
		longest = max(longest, wait)
	}
	return supervisor.Load{Wait: longest, Idle: longest < idleWait}, nil
}

func (a *App) waitIn(ctx context.Context, t *messenger.Transport) (time.Duration, error) {
	switch t.Store {
	case nil:
		return 0, nil
	case a.Store:
		return a.Store.WaitForWorker(ctx, t.Queue)
	}
	depths, err := t.Store.Depth(ctx, []string{t.Queue})
	if err != nil {
		return 0, err
	}
	if d := depths[0]; d.Due > 0 && d.Oldest == 0 { // a broker that counts, but tells no ages
		return time.Second, nil
	}
	return depths[0].Oldest, nil
}
