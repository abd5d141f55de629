package consumer

import (
	"slices"
	"time"
)

const (
	// maxTruce bounds how long a rumour may go unheeded.
	maxTruce = 20 * time.Millisecond
	// maxPause is how long a pass over the stores may halt before its answers are too old.
	maxPause = 10 * time.Millisecond
)

// priority is the state of choosing between lanes.
type priority struct {
	// resume is the first lane that the current pass over the stores has not asked.
	resume     int
	answeredAt time.Time // of the last claim
	// Until truce, a rumour of earlier messages holds up no later ones.
	lastLook, truce time.Time
}

// front returns the lane whose task is next to start, or nil if none has any.
func (c *consumer) front() (front *lane) {
	for _, l := range c.lanes {
		switch {
		case len(l.tasks) == 0:
		case !c.weighted:
			return l
		case front == nil || l.tasks[0].claimedAt.Before(front.tasks[0].claimedAt):
			front = l // the claims have already dealt out the shares
		}
	}
	return front
}

// blocker returns an earlier lane that must be looked at before front's task starts, or nil.
func (c *consumer) blocker(now time.Time, front *lane) *lane {
	if c.weighted || !c.mayClaim() {
		return nil
	}
	for _, l := range c.lanes[:front.rank] {
		if l.mayHaveMore(now) && !l.source.away(now) && (l.supply == flowing || !now.Before(c.truce)) {
			return l
		}
	}
	return nil
}

// looked notes a look at earlier lanes. When looks come thick and fast, as
// under a trickle of urgent messages, each buys the later lanes four times its
// length in peace. Ordinary claims go on fetching the urgent ones meanwhile.
func (c *consumer) looked(now time.Time, took time.Duration) {
	if now.Sub(c.lastLook) < 8*took {
		c.truce = now.Add(min(4*took, maxTruce))
	}
	c.lastLook = now
}

// sharingClaim returns the leading lanes that belong to one store.
func sharingClaim(lanes []*lane) []*lane {
	if i := slices.IndexFunc(lanes, func(l *lane) bool { return l.source != lanes[0].source }); i >= 0 {
		return lanes[:i]
	}
	return lanes
}

// nextByPriority returns the lanes to claim from next, if any. A pass asks the
// stores in order, the dry ones too, so that none is asked while an earlier one
// has something due.
func (c *consumer) nextByPriority(now time.Time, ready int) []*lane {
	worthAsking := func(l *lane) bool { return l.worthAsking(now, ready) && !c.skips(now, l) }
	active := func(l *lane) bool { return c.active(now, l) }
	if now.Sub(c.answeredAt) > maxPause || !slices.ContainsFunc(c.lanes[c.resume:], active) {
		c.resume = 0
		if !slices.ContainsFunc(c.lanes, worthAsking) {
			return nil
		}
	}
	rest := c.lanes[c.resume:]
	return sharingClaim(rest[slices.IndexFunc(rest, func(l *lane) bool { return !c.skips(now, l) }):])
}

func (c *consumer) active(now time.Time, l *lane) bool { return l.mayHaveMore(now) && !c.skips(now, l) }

// skips reports whether claims pass a lane by, rather than wait until it can be asked.
func (c *consumer) skips(now time.Time, l *lane) bool {
	return l.held(now) || l.source.away(now) && !c.mayAsk(now, l.source)
}

// nextByWeight returns the lane with most of its share left, if any. Each round
// deals count out among the lanes that may have messages, so an idle lane's
// share goes to the others.
func (c *consumer) nextByWeight(now time.Time, count int) (next *lane) {
	weights := 0
	for _, l := range c.lanes {
		if c.active(now, l) {
			weights += l.weight
			if next == nil || l.credit*next.weight > next.credit*l.weight {
				next = l
			}
		}
	}
	if next != nil && next.credit == 0 {
		for _, l := range c.lanes {
			if c.active(now, l) {
				l.credit = l.weight * max(count/weights, 1)
			}
		}
	}
	return next
}
