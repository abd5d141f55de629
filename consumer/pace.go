package consumer

import "time"

// Bounds on what a worker takes ahead of time.
const (
	maxClaim = 2000
	maxBytes = 8 << 20
	// maxIdle is how long a claimed message may wait to start before it is handed back.
	maxIdle = 50 * time.Millisecond

	growth    = 4 // of one claim over the last
	quickTask = 250 * time.Microsecond
	slowTask  = 100 * time.Millisecond // beside which a claim's round trip is nothing
)

// pace judges from the recent past how much the worker can start in the next
// few milliseconds.
type pace struct {
	concurrency float64
	// Sums over finished tasks, which fade by half with each claim.
	tasks, messages, busy float64

	roundTrip time.Duration
	bodySize  int
	mostCount int // of the next claim
	spell     int // messages claimed since the worker last rested
}

func newPace(concurrency int) pace {
	return pace{concurrency: float64(concurrency), bodySize: 1, mostCount: maxClaim}
}

func (p *pace) finished(messages int, took time.Duration) {
	p.tasks++
	p.messages += float64(messages)
	p.busy += float64(took)
}

func (p *pace) claimed(took time.Duration, messages, bytes int, wakes bool) {
	p.roundTrip += (took - p.roundTrip) / 4
	if messages > 0 {
		p.bodySize = max(bytes/messages, 1)
		p.mostCount = min(p.mostCount*growth, maxClaim)
		p.fade()
		if wakes {
			p.spell = 0
		}
		p.spell += messages
	}
}

// trickles reports whether messages have been coming one at a time.
func (p *pace) trickles() bool { return p.spell == 1 }

func (p *pace) fade() {
	if p.tasks, p.messages, p.busy = p.tasks/2, p.messages/2, p.busy/2; p.tasks < 1e-3 {
		p.forget()
	}
}

// forget stops all prefetching until a handler has finished again.
func (p *pace) forget() { p.tasks, p.messages, p.busy = 0, 0, 0 }

// startOver also makes claims grow from a single message.
func (p *pace) startOver() {
	p.forget()
	p.mostCount = 1
}

func (p *pace) quick() bool { return p.busy < p.tasks*float64(quickTask) }

// prefetch is the target, or less while few tasks have finished to bear it out.
func (p *pace) prefetch() int { return min(p.target(), int(growth*p.tasks)) }

// target is how many tasks should wait in the buffer. They last for several
// round trips, so that a claim made when half are gone is back in time.
func (p *pace) target() int {
	if p.busy >= p.tasks*float64(slowTask) {
		return 0
	}
	horizon := min(4*time.Millisecond+8*p.roundTrip, maxIdle/2)
	startable := p.concurrency * float64(horizon) * p.tasks / max(p.busy, 1)
	return min(int(min(startable, 2*maxClaim)), maxBytes/p.bodySize)
}

// messagesIn is how many messages make up this many tasks, some being batches.
func (p *pace) messagesIn(tasks int) int {
	if p.tasks == 0 {
		return tasks
	}
	return int(float64(tasks) * (p.messages / p.tasks))
}

// fit lowers a claim's count to what its bytes have room for.
func (p *pace) fit(count, bytes int) int { return min(count, p.mostCount, bytes/p.bodySize+1) }
