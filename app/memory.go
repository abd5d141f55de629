package app

import (
	"sync"
	"time"

	"github.com/messenger/messenger/internal/proc"
)

// measuringShare bounds the time spent on measuring memory to one part in this many.
const measuringShare = 100

// A memoryGauge reads the resident size of this process and its subprocesses.
// With subprocesses that takes milliseconds, so it reuses a reading for up to a
// second, which is as long as an idle consumer waits to ask again.
type memoryGauge struct {
	mu               sync.Mutex
	own, descendants int64
	next             time.Time
}

// read measures the process itself every time, which is cheap. A stale figure
// would let a worker run on past its limit.
func (g *memoryGauge) read() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if own, err := proc.OwnResident(); err == nil {
		g.own = own
	}
	if start := time.Now(); start.After(g.next) {
		if descendants, err := proc.DescendantsResident(); err == nil {
			g.descendants = descendants
		}
		g.next = start.Add(min(time.Since(start)*measuringShare, time.Second))
	}
	return g.own + g.descendants
}
