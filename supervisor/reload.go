package supervisor

import (
	"context"
	"slices"

	"github.com/coreos/go-systemd/v22/daemon"
)

func (s *Supervisor) reload() {
	s.reloading = true
	s.log.Info("reloading")
	s.systemd.reloading()
	s.callHook(func(ctx context.Context) {
		pools, err := s.nextPools(ctx)
		s.post(s.done, func() { s.finishReload(pools, err) })
	})
}

func (s *Supervisor) nextPools(ctx context.Context) ([]Pool, error) {
	if s.opts.Hooks.Reload == nil {
		return s.opts.Pools, nil
	}
	pools, err := s.opts.Hooks.Reload(ctx)
	if err != nil {
		return nil, err
	}
	return pools, checkPools(pools)
}

func (s *Supervisor) finishReload(pools []Pool, err error) {
	s.reloading, s.reloadErr = false, ""
	if s.stopping {
		return
	}
	s.systemd.send(daemon.SdNotifyReady)
	if err != nil {
		s.reloadErr = err.Error()
		s.log.Error("reload refused; the running workers stay", "error", err)
		return
	}
	s.adopt(pools)
}

// adopt makes specs the pools to run, and every running worker outdated.
func (s *Supervisor) adopt(specs []Pool) {
	for _, p := range s.pools {
		p.outdate()
		if !slices.ContainsFunc(specs, func(spec Pool) bool { return spec.Name == p.Name }) {
			p.remove()
		}
	}
	for _, spec := range specs {
		i := slices.IndexFunc(s.pools, func(p *pool) bool { return p.Name == spec.Name })
		if i < 0 {
			i, s.pools = len(s.pools), append(s.pools, &pool{})
		}
		s.pools[i].configure(spec)
	}
}
