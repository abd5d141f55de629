package sqlqueue

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// freeRescan is the time within which a scan from the top costs nothing worth saving.
	freeRescan = 100 * time.Microsecond
	// rescanShare bounds the time spent on dearer ones, to one part in this many.
	rescanShare = 20
	// A rescan passes over all that the worker holds. After a full claim of
	// largeClaim or more, the next waits for as long as those may take to start.
	largeClaim, largeClaimGap = 100, 25 * time.Millisecond
	// slowRescan is too long to keep a claim waiting. After slowInARow of those,
	// since one may be only a hiccup, rescans move to [lease.lookBehind].
	slowRescan = 5 * time.Millisecond
	slowInARow = 3
	// lateCommits is how far, in seconds, a cursor that has caught up stays
	// behind the clock, for rows whose transactions are still open.
	lateCommits = 0.1
)

// A position is a place in a queue's order.
type position struct {
	at float64 // available_at, in seconds
	id int64
}

var top = position{at: math.Inf(-1)}

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.at, q.at), cmp.Compare(p.id, q.id))
}

// before returns a cursor from which a claim takes the row at p.
func (p position) before() position { return position{p.at, p.id - 1} }

// cursors remember where each queue's claims have got to. PostgreSQL keeps the
// index entries of handled rows until a vacuum, and for as long as any old
// snapshot is open, so a scan from the top slows down as work is done.
//
// A cursor is only a shortcut. Rows can appear behind it, so claims start from
// the top as often as that is cheap, which as a rule is always.
type cursors struct {
	mu     sync.Mutex
	queues map[string]*cursor

	turnedSlow chan struct{}
}

type cursor struct {
	position
	rewound    *position // during a claim, and so to be applied after it
	nextRescan time.Time
	slow       int // rescans in a row; a very slow one counts twice
}

func (c *cursor) rescansInClaims() bool { return c.slow < slowInARow }

// rescanned takes note of what a scan from the top cost.
func (c *cursor) rescanned(took time.Duration) {
	if took < slowRescan {
		c.slow = 0
	} else {
		c.slow += min(int(took/slowRescan), slowInARow-1)
	}
	c.nextRescan = time.Now().Add((min(took, slowRescan) - freeRescan) * rescanShare)
}

func (cs *cursors) of(queue string) *cursor {
	if cs.queues[queue] == nil {
		if cs.queues == nil {
			cs.queues = map[string]*cursor{}
		}
		cs.queues[queue] = &cursor{position: top}
	}
	return cs.queues[queue]
}

// begin returns where to claim from, and whether that is the top of every queue.
func (cs *cursors) begin(queues []string) (from []position, rescan bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	now := time.Now()
	rescan = slices.ContainsFunc(queues, func(queue string) bool { return !now.Before(cs.of(queue).nextRescan) }) &&
		cs.rescansInClaims(queues)
	for _, queue := range queues {
		c := cs.of(queue)
		if c.rewound != nil && c.rewound.compare(c.position) < 0 {
			c.position = *c.rewound
		}
		if c.rewound = nil; rescan {
			c.position = top
		}
		from = append(from, c.position)
	}
	return from, rescan
}

// end moves the cursors past a claim's rows. If the claim found the queues
// exhausted without looking from the top, it returns when the next may.
func (cs *cursors) end(queues []string, rows []claimedRow, exhausted bool, seen outlook, rescan bool) time.Duration {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	reached := exhausted || len(rows) > 0
	for _, queue := range queues {
		c := cs.of(queue)
		if rescan {
			c.rescanned(seen.took)
			if !exhausted && len(rows) >= largeClaim {
				c.nextRescan = c.nextRescan.Add(largeClaimGap)
			}
		}
		switch {
		case !reached:
		case !exhausted && queue == rows[len(rows)-1].Queue:
			c.position, reached = rows[len(rows)-1].position, false
		case seen.first == nil: // there was no peek
		case seen.heldBack[queue]: // its rows are still there
			c.position = seen.first[queue].before()
		default:
			c.position = position{at: seen.now - lateCommits}
		}
	}
	if !cs.rescansInClaims(queues) {
		nudge(cs.turnedSlow)
	} else if exhausted && !rescan {
		return max(atOnce, time.Until(cs.of(queues[0]).nextRescan))
	}
	return 0
}

func (cs *cursors) rescansInClaims(queues []string) bool {
	return !slices.ContainsFunc(queues, func(queue string) bool { return !cs.of(queue).rescansInClaims() })
}

func (cs *cursors) at(queues []string) []position {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return column(queues, func(queue *string) position { return cs.of(*queue).position })
}

// rescanned takes note of a scan from the top outside a claim.
func (cs *cursors) rescanned(queues []string, took time.Duration) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, queue := range queues {
		cs.of(queue).rescanned(took)
	}
}

// rewind makes the next claim start no later than to.
func (cs *cursors) rewind(queues []string, to position) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, queue := range queues {
		if c := cs.of(queue); c.rewound == nil || to.compare(*c.rewound) < 0 {
			c.rewound = &to
		}
	}
}
