package sqlqueue

import (
	"cmp"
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
	looks := []look{{depth: 1}, {depth: 10}, {depth: 100}, {depth: math.Inf(1)}}
	for {
		var soonest <-chan time.Time
		if i := slices.IndexFunc(looks, func(k look) bool { return k.owed }); i >= 0 {
			soonest = time.After(time.Until(looks[i].next))
		}
		select {
		case <-l.cursors.turnedSlow: // by each claim, for as long as it lasts
			for i := range looks {
				looks[i].owed = true
			}
		case <-soonest:
		case <-ctx.Done():
			return
		}
		for i, k := range slices.Backward(looks) {
			if k.owed && !time.Now().Before(k.next) {
				noteLook(looks[:i+1], l.lookBack(ctx, k.depth, notify))
				break
			}
		}
		if !clock.Sleep(ctx, lookEvery) {
			return
		}
	}
}

// A look is the scans at one depth.
type look struct {
	depth float64 // seconds
	owed  bool    // there has been a claim since the last
	gap   time.Duration
	next  time.Time
}

// noteLook takes note of a scan at the deepest of the looks, which has served them all.
// A shallower one waits for its own gap if that is shorter, and half as long while it knows none.
func noteLook(looks []look, took time.Duration) {
	gap := min(took*lookShare, longestLookGap)
	looks[len(looks)-1].gap = gap
	for i := range looks {
		k := &looks[i]
		k.owed, k.next = false, time.Now().Add(min(cmp.Or(k.gap, gap/2), gap))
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
