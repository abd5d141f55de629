package supervisor

import (
	"context"
	"time"
)

const (
	askEvery    = time.Second
	scaleUpWait = time.Second
	// scaleDownIdle is how long a pool must have room to spare to lose one worker.
	scaleDownIdle = 15 * time.Second
)

// pressure is all that decides a pool's next size.
type pressure struct {
	Load
	size     int
	starting bool // some places have no ready worker yet
	idleFor  time.Duration
}

// nextSize doubles a pool that is behind, and shrinks an idle one by one. Work
// that waits while workers are idle is held by something more workers cannot fix.
func (p pressure) nextSize(least, most int) int {
	next := p.size
	switch {
	case p.size == 0 && p.Wait > 0:
		next = 1
	case !p.Idle && p.Wait >= scaleUpWait && !p.starting:
		next = 2 * p.size
	case p.Idle && p.idleFor >= scaleDownIdle && (p.size > 1 || p.Wait == 0):
		next = p.size - 1
	}
	return min(max(next, least), most)
}

func (s *Supervisor) autoscale(now time.Time) {
	hook := s.opts.Hooks.Load
	if hook == nil || s.stopping {
		return
	}
	for _, p := range s.pools {
		if p.Max == p.Min || p.asking || now.Sub(p.askedAt) < askEvery {
			continue
		}
		p.asking, p.askedAt = true, now
		name := p.Name
		s.callHook(func(ctx context.Context) {
			load, err := hook(ctx, name)
			s.post(s.done, func() { s.resize(p, load, err, time.Now()) })
		})
	}
}

func (s *Supervisor) resize(p *pool, load Load, err error, now time.Time) {
	p.asking = false
	if err != nil || !load.Idle || p.idleSince.IsZero() {
		p.idleSince = now
	}
	if err != nil {
		s.log.Debug("load unknown, so the pool keeps its size", "pool", p.Name, "error", err)
		return
	}
	next := pressure{
		Load:     load,
		size:     p.size,
		starting: p.count(func(w *worker) bool { return w.placed && w.ready }) < p.size,
		idleFor:  now.Sub(p.idleSince),
	}.nextSize(p.Min, p.Max)
	if next != p.size {
		s.log.Info("scaling", "pool", p.Name, "from", p.size, "to", next, "wait", load.Wait.Round(time.Millisecond))
		p.size, p.idleSince = next, now
	}
}
