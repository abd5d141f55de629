package supervisor

import (
	"cmp"
	"slices"
	"time"
)

// A pool has as many places as its size. A place is held by a worker, kept
// vacant for a back-off, or free. Workers that hold no place are lingering.
type pool struct {
	Pool
	size      int
	workers   []*worker // oldest first
	vacancies []vacancy
	holdUntil time.Time // no worker starts before this
	started   int

	restarts, crashes int
	lastExit          *Exit
	looping           bool

	asking    bool // a Load hook is running
	askedAt   time.Time
	idleSince time.Time
}

// A vacancy is a place whose worker has gone.
type vacancy struct {
	until  time.Time
	streak int // crashes in a row in this place
}

func (p *pool) configure(spec Pool) {
	spec.Max = cmp.Or(spec.Max, spec.Min)
	spec.MaxLingering = cmp.Or(spec.MaxLingering, 3*spec.Max)
	p.Pool = spec
	p.size = min(max(p.size, spec.Min), spec.Max)
}

// outdate frees every place. It ends back-offs too: the reload may be the fix.
func (p *pool) outdate() {
	p.vacancies = nil
	for _, w := range p.workers {
		w.placed = false
	}
}

func (p *pool) remove() { p.Min, p.Max, p.size = 0, 0, 0 }

func (p *pool) gone() bool { return p.Max == 0 && len(p.workers) == 0 }

func (p *pool) count(match func(*worker) bool) int {
	n := 0
	for _, w := range p.workers {
		if match(w) {
			n++
		}
	}
	return n
}

func (p *pool) placed() int { return p.count(func(w *worker) bool { return w.placed }) }

// reconcile moves every pool toward its size.
func (s *Supervisor) reconcile(now time.Time) {
	if s.stopping {
		return
	}
	for _, p := range s.pools {
		p.shrink()
		s.fill(p, now)
		p.retireOutdated()
		p.looping = p.looping && p.longestStreak() >= crashLoopStreak
	}
	s.pools = slices.DeleteFunc(s.pools, (*pool).gone)
}

// shrink gives up the places beyond the pool's size: vacant ones, then the youngest.
func (p *pool) shrink() {
	p.vacancies = p.vacancies[:min(len(p.vacancies), max(p.size-p.placed(), 0))]
	for _, w := range slices.Backward(p.workers) {
		if w.placed && p.placed() > p.size {
			w.placed = false
			w.retire("scaled down")
		}
	}
}

func (s *Supervisor) fill(p *pool, now time.Time) {
	if now.Before(p.holdUntil) {
		return
	}
	places := p.vacancies
	for range p.size - p.placed() - len(places) {
		places = append(places, vacancy{})
	}
	p.vacancies = nil
	for _, v := range places {
		if now.Before(v.until) || len(p.workers) >= p.Max+p.MaxLingering {
			p.vacancies = append(p.vacancies, v)
		} else {
			s.start(p, v.streak)
		}
	}
}

// retireOutdated keeps one outdated worker for each place that has no ready one.
func (p *pool) retireOutdated() {
	reason := "reload"
	if p.Max == 0 {
		reason = "pool removed"
	}
	needed := p.size - p.count(func(w *worker) bool { return w.placed && w.serving() })
	for _, w := range slices.Backward(p.workers) {
		switch {
		case w.placed, w.leaving:
		case w.ready && needed > 0:
			needed--
		default:
			w.retire(reason)
		}
	}
}

func (p *pool) longestStreak() int {
	longest := 0
	for _, v := range p.vacancies {
		longest = max(longest, v.streak)
	}
	for _, w := range p.workers {
		if w.placed {
			longest = max(longest, w.streak)
		}
	}
	return longest
}
