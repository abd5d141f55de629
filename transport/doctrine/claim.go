package doctrine

import (
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
	"github.com/messenger/messenger/transport/serializer"
)

// maxWindow is the most rows that are read at once beyond what a claim asks for.
const maxWindow = 1000

// An offer is a free row of a type that the worker handles.
type offer struct {
	*row
	delivery *transport.Delivery
}

// Claim implements [transport.Lease]. A row's type is in its text, so rows are
// first read, with no lock, and only those that the worker handles are written.
func (l *lease) Claim(ctx context.Context, claim transport.Claim) (claimed transport.Claimed, err error) {
	if err := l.store.ready(ctx); err != nil {
		return claimed, err
	}
	l.claiming.Lock()
	defer l.claiming.Unlock()
	for _, queue := range claim.Queues {
		if claim.Count <= 0 || claim.Bytes <= 0 {
			break
		}
		if err = l.claimFrom(ctx, l.cursorOf(queue), &claim, &claimed); err != nil {
			break
		}
	}
	if len(claimed.Deliveries) > 0 { // the next claim will meet the error, if it lasts
		return claimed, nil
	}
	return claimed, err
}

func (l *lease) cursorOf(queue string) *cursor {
	c := l.cursors[queue]
	if c == nil {
		c = &cursor{queue: queue, foreign: map[int64]int{}}
		l.cursors[queue] = c
	}
	c.resume(time.Now())
	if returned := l.takeReturned(queue); len(returned) > 0 {
		c.ahead = append(returned, c.ahead...)
	}
	return c
}

// claimFrom uses up room, or the queue.
func (l *lease) claimFrom(ctx context.Context, c *cursor, room *transport.Claim, claimed *transport.Claimed) error {
	for room.Count > 0 && room.Bytes > 0 {
		offers, err := l.look(ctx, c, room.Count, room.Bytes)
		if err == nil && len(offers) == 0 {
			return nil
		}
		if err == nil {
			offers, err = l.take(ctx, c.queue, offers)
		}
		if err != nil {
			c.restart(time.Now())
			return err
		}
		for _, o := range offers {
			claimed.Deliveries = append(claimed.Deliveries, o.delivery)
			room.Count--
			room.Bytes -= max(len(o.body), len(o.delivery.Body))
		}
	}
	return nil
}

// look returns the next offers, or none if the queue has none. While it finds
// only rows that are gone or are PHP's, it reads more at a time.
func (l *lease) look(ctx context.Context, c *cursor, count, bytes int) (offers []offer, err error) {
	for window := count; len(offers) == 0 && err == nil; window = max(count, min(2*window, maxWindow)) {
		for len(c.ahead) == 0 && !c.ended {
			if err := c.scan(ctx, l.store); err != nil {
				return nil, err
			}
		}
		if len(c.ahead) == 0 {
			break
		}
		offers, err = l.sift(ctx, c, c.pop(window, bytes), count, bytes)
	}
	return offers, err
}

// sift reads candidates, and gives back to the cursor those that there is no room for.
func (l *lease) sift(ctx context.Context, c *cursor, candidates []candidate, count, bytes int) (offers []offer, err error) {
	args := l.store.about(c.queue, time.Now())
	args["ids"] = column(candidates, func(c candidate) int64 { return c.id })
	rows, err := l.store.readRows(ctx, l.store.sql.read.With(args))
	if err != nil {
		return nil, err
	}
	for i, next := range candidates {
		if len(offers) == count || bytes <= 0 {
			c.ahead = slices.Concat(candidates[i:], c.ahead)
			break
		}
		r := rows[next.id]
		if delete(rows, next.id); r == nil {
			continue
		}
		d := l.store.delivery(r)
		l.skew.observe(r.id, d.CreatedAt)
		if !l.handles(d.Type) {
			c.foreign[r.id] = c.pass
			continue
		}
		offers, bytes = append(offers, offer{r, d}), bytes-len(d.Body)
	}
	return offers, nil
}

// handles is true of a row with no type, which PHP would only delete.
func (l *lease) handles(messageType string) bool {
	if l.worker.Handles == nil || messageType == serializer.UnknownType || l.worker.Handles(messageType) {
		return true
	}
	const mostNamed = 100
	if !l.leftToPHP[messageType] && len(l.leftToPHP) < mostNamed {
		l.leftToPHP[messageType] = true
		l.store.options.Log.Info("leaving a type with no handler here to PHP", "type", transport.CleanText(messageType, transport.MaxName))
	}
	return false
}

// take claims the offers that are still as they were read, and returns those.
func (l *lease) take(ctx context.Context, queue string, offers []offer) ([]offer, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	token, now := l.lastToken.Load()+1, time.Now()
	defer l.lastToken.Store(token)
	h, clock := holderOf(l.worker.ID, token), l.store.formatTime(now)

	args := l.store.about(queue, now)
	args["ids"] = column(offers, func(o offer) int64 { return o.id })
	args["were"] = column(offers, func(o offer) string { return o.headers })
	args["marked"] = column(offers, func(o offer) string { return mark(unmark(o.headers), clock, h) })
	taken := idSet{}
	// Not cancelled halfway, which would leave it unknown whether the rows are ours.
	if err := l.store.db.Reserved().Run(context.WithoutCancel(ctx), l.store.sql.take.With(args).Each(taken.add)); err != nil {
		return nil, err
	}

	offers = slices.DeleteFunc(offers, func(o offer) bool { return !taken[o.id] })
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, o := range offers {
		o.delivery.Queue, o.delivery.Token = queue, token
		l.held[o.delivery] = holding{o.row, h}
	}
	return offers, nil
}

// Drained implements [transport.Lease]. What PHP holds, or is left to it, does not count.
func (l *lease) Drained(ctx context.Context) (bool, error) {
	if err := l.store.ready(ctx); err != nil {
		return false, err
	}
	l.claiming.Lock()
	defer l.claiming.Unlock()
	marks, err := l.store.marks(ctx, l.worker.Queues)
	if err != nil || len(marks) > 0 {
		return false, err
	}
	for _, queue := range l.worker.Queues {
		c := l.cursorOf(queue)
		c.restart(time.Now())
		if offers, err := l.look(ctx, c, 1, transport.MaxBody); err != nil || len(offers) > 0 {
			c.restart(time.Now())
			return false, err
		}
	}
	return true, nil
}

type idSet map[int64]bool

func (s idSet) add(row sqldb.Row) error {
	var id int64
	err := row.Scan(&id)
	s[id] = true
	return err
}

func column[R, V any](rows []R, value func(R) V) []V {
	values := make([]V, len(rows))
	for i, r := range rows {
		values[i] = value(r)
	}
	return values
}
