package sqlqueue

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport"
)

const (
	lookEvery = 50 * time.Millisecond
	// lookShare bounds the time spent at each depth, to one part in this many.
	lookShare = 50
	// longestLookGap keeps one scan that stalled from hiding rows for fifty times as long.
	longestLookGap = 30 * time.Second
)

// lookBehind finds the rows behind the cursors while a scan from the top is slow,
// as it gets under an old snapshot, so that claims keep their speed. It looks
// back to several depths, each as often as its cost allows. A row that is
// committed a second late is thus found much sooner than one an hour late.
func (l *lease) lookBehind(ctx context.Context, notify func(transport.Notice)) {
	depths := []float64{1, 10, 100, math.Inf(1)} // seconds
	next := make([]time.Time, len(depths))
	owed := make([]bool, len(depths)) // a look, since the last claim
	for {
		var soonest <-chan time.Time
		if i := slices.Index(owed, true); i >= 0 {
			soonest = time.After(time.Until(next[i]))
		}
		select {
		case <-l.cursors.turnedSlow: // by each claim, for as long as it lasts
			owed = slices.Repeat([]bool{true}, len(depths))
		case <-soonest:
		case <-ctx.Done():
			return
		}
		for i, depth := range depths {
			if owed[i] && !time.Now().Before(next[i]) {
				owed[i], next[i] = false, time.Now().Add(min(l.lookBack(ctx, depth, notify)*lookShare, longestLookGap))
			}
		}
		if !clock.Sleep(ctx, lookEvery) {
			return
		}
	}
}

// lookBack rewinds each cursor to the first row within depth of it, and returns what the scan took.
func (l *lease) lookBack(ctx context.Context, depth float64, notify func(transport.Notice)) time.Duration {
	queues := l.worker.Queues
	cursors := l.cursors.at(queues)
	from := column(cursors, func(p *position) position { return position{at: p.at - depth} })
	var seen outlook
	if l.store.read(ctx, l.store.peek(queues, from, &seen)) != nil {
		return 0 // the claims report outages
	}
	if math.IsInf(depth, 1) {
		l.cursors.rescanned(queues, seen.took)
	}
	for i, queue := range queues {
		if first, found := seen.first[queue]; found && first.compare(cursors[i]) <= 0 {
			l.cursors.rewind([]string{queue}, first.before())
			notify(transport.Notice{Kind: transport.Arrived, Queue: queue})
		}
	}
	return seen.took
}
