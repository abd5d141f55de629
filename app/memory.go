package app

import (
	"sync"
	"time"

	"github.com/messenger/messenger/internal/proc"
)

// measuringShare bounds the time spent on measuring memory to one part in this many.
const measuringShare = 100

// A memoryGauge reads the resident size of this process and its subprocesses.
// With subprocesses that takes milliseconds, so it reuses a recent reading.
type memoryGauge struct {
	mu    sync.Mutex
	bytes int64
	next  time.Time
}

func (g *memoryGauge) read() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if start := time.Now(); start.After(g.next) {
		if bytes, err := proc.Resident(); err == nil {
			g.bytes = bytes
		}
		g.next = start.Add(min(time.Since(start)*measuringShare, time.Second))
	}
	return g.bytes
}
