package sqlqueue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// atOnce, as [transport.Claimed.Again], says that there may be more right now.
const atOnce = time.Nanosecond

var errLeft = errors.New("the lease has been given up")

// A claim is one call of [lease.Claim].
type claim struct {
	*lease
	want      transport.Claim // what is still wanted
	token     int64
	tenure    context.Context
	charged   float64 // where the claim left its queue's rate limit
	lostRows  bool    // some were superseded or taken back before they could be read
	onlyPolls bool    // nothing suggests that there is a message
	result    transport.Claimed
}

// A claimedRow is a delivery with what only the store needs to know.
type claimedRow struct {
	*transport.Delivery
	position
	hasTurn bool
}

func (l *lease) Claim(ctx context.Context, want transport.Claim) (transport.Claimed, error) {
	l.held.Add(1)
	defer l.held.Add(-1)
	if l.left.Load() { // nobody would look for its rows
		return transport.Claimed{}, errLeft
	}
	tenure, err := l.readyToClaim(ctx)
	if err != nil {
		return transport.Claimed{}, err
	}
	c := &claim{lease: l, want: want, tenure: tenure, onlyPolls: l.idle.Swap(true)}
	for queues := want.Queues; len(queues) > 0 && c.want.Count > 0 && c.want.Bytes > 0; {
		n := l.store.claimedTogether(queues)
		exhausted, err := c.takeFrom(ctx, queues[:n])
		if err != nil && len(c.result.Deliveries) == 0 {
			return transport.Claimed{}, err
		}
		if err != nil || !exhausted {
			break
		}
		queues = queues[n:]
	}
	if len(c.result.Deliveries) > 0 {
		l.idle.Store(false)
		nudge(l.foundWork)
	}
	l.held.Add(int64(len(c.result.Deliveries)))
	return c.result, nil
}

func (l *lease) readyToClaim(ctx context.Context) (tenure context.Context, err error) {
	if tenure = l.tenure.current(); tenure == nil || tenure.Err() != nil {
		if err := l.renew(ctx); err != nil {
			return nil, err
		}
	}
	return l.tenure.current(), l.voidUnanswered(ctx)
}

// claimedTogether returns how many of the first queues one statement can claim from.
func (s *Store) claimedTogether(queues []string) int {
	if s.IsSQLite() { // it has no LATERAL, and no round trip to save
		return 1
	}
	if i := slices.IndexFunc(queues, s.limited); i >= 0 {
		return max(i, 1)
	}
	return len(queues)
}

// takeFrom claims from queues, and reports whether they have nothing more that is due.
func (c *claim) takeFrom(ctx context.Context, queues []string) (exhausted bool, err error) {
	from, rescan := c.cursors.begin(queues)
	var seen outlook
	c.token, c.lostRows = 0, false
	defer func() {
		if c.claimAgainIn(seen.soonest()); err != nil && c.token != 0 {
			c.unanswered.Store(c.token)
		}
	}()
	rows, err := c.take(ctx, queues, from, rescan, &seen)
	if err != nil {
		return false, err
	}
	exhausted = !c.lostRows && len(rows) < c.want.Count && sizeOf(rows) < c.want.Bytes
	if c.lostRows || c.store.limited(queues[0]) && len(rows) > 0 {
		c.claimAgainIn(atOnce) // to make up for them, or learn when the limit allows the next
	}
	c.claimAgainIn(c.cursors.end(queues, rows, exhausted, seen, rescan))

	if rows, err = c.admit(ctx, queues, rows); err != nil {
		return false, err
	}
	c.deliver(rows)
	return exhausted, nil
}

func (c *claim) take(ctx context.Context, queues []string, from []position, rescan bool, seen *outlook) ([]claimedRow, error) {
	// See first if a claim is worth it, where it needs a lock that others wait
	// for or will most likely find nothing.
	peekFirst := c.store.IsSQLite() || c.store.limited(queues[0]) || c.onlyPolls
	// Only a peek can move the cursors of the queues that a claim passes over, or
	// say when they fall due, which a worker must know before it prefetches.
	if !peekFirst && c.want.Count == 1 && c.want.Ready == 1 && (rescan || len(queues) == 1) {
		if rows, err := c.takeOne(ctx, queues, from, seen); err != nil || len(rows) > 0 {
			return rows, err
		}
		peekFirst = true
	}
	peek := []step{c.store.peek(queues, from, seen)}
	if peekFirst {
		if err := c.db.Read(ctx, peek...); err != nil || !slices.ContainsFunc(queues, seen.due) {
			return nil, err
		}
		peek = nil
	}
	return c.fetch(ctx, queues, c.begin(), func(a args, pick picker) (transaction, afterCommit []step) {
		return slices.Concat(peek, []step{asWorker.With(a)}, c.claimSteps(a, queues, from, pick)), nil
	})
}

// begin chooses the token of the rows that are about to be taken, and returns [claim.identity].
func (c *claim) begin() args {
	c.token = c.lease.token.Add(1)
	return c.identity()
}

func (c *claim) identity() args { return args{"worker": c.worker.ID, "token": c.token} }

func (c *claim) claimSteps(a args, queues []string, from []position, pick picker) []step {
	a["count"], a["bytes"] = c.want.Count, c.want.Bytes
	c.store.addQueueArgs(a, queues, from)
	if c.store.limited(queues[0]) {
		return c.limitedSteps(a, queues[0], pick)
	}
	return []step{pick(claimDue)}
}

func (c *claim) deliver(rows []claimedRow) {
	c.result.Deliveries = slices.Grow(c.result.Deliveries, len(rows))
	for _, row := range rows {
		row.Token = c.token
		if row.Key != "" || c.store.options.Queues[row.Queue].MaxConcurrency > 0 {
			row.Tenure = c.tenure
		}
		c.result.Deliveries = append(c.result.Deliveries, row.Delivery)
	}
	c.want.Count -= len(rows)
	c.want.Ready = max(0, c.want.Ready-len(rows))
	c.want.Bytes -= sizeOf(rows)
}

func (c *claim) claimAgainIn(d time.Duration) {
	if d > 0 && (c.result.Again == 0 || d < c.result.Again) {
		c.result.Again = d
	}
}

func sizeOf(rows []claimedRow) (bytes int) {
	for _, row := range rows {
		bytes += len(row.Body)
	}
	return bytes
}
