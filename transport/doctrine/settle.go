package doctrine

import (
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A holding is a row, as it was before its claim, and that claim.
type holding struct {
	*row
	holder holder
}

// A change frees a held row. It keeps its id and its body.
type change struct {
	id                  int64
	holder              holder
	headers, queue, due string
}

func (h holding) released() change {
	return change{h.id, h.holder, unmark(h.headers), h.queue, h.availableAt}
}

// Settle implements [transport.Lease].
func (l *lease) Settle(ctx context.Context, settlements []transport.Settlement) (transport.Settled, error) {
	var (
		holdings = l.holdings(settlements)
		removals = map[holder][]int64{}
		changes  []change
		accepted = idSet{}
		now      = time.Now()
	)
	for i, h := range holdings {
		switch s := &settlements[i]; {
		case h.row == nil:
		case s.Action == transport.Done, s.Action == transport.Cancel:
			removals[h.holder] = append(removals[h.holder], h.id)
		default:
			changes = append(changes, l.store.changeFor(s, h, now))
		}
	}
	steps := l.store.putBack(changes, accepted)
	for h, ids := range removals {
		steps = append(steps, l.store.sql.remove.With(sqldb.Args{"ids": ids, "holder": string(h)}).Each(accepted.add))
	}
	if len(steps) > 0 {
		if err := l.store.db.Reserved().Run(ctx, steps...); err != nil {
			return transport.Settled{}, err
		}
	}
	return l.forget(settlements, accepted), nil
}

// holdings has no row for a delivery that is already settled.
func (l *lease) holdings(settlements []transport.Settlement) []holding {
	l.mu.Lock()
	defer l.mu.Unlock()
	return column(settlements, func(s transport.Settlement) holding { return l.held[s.Delivery] })
}

func (s *Store) changeFor(settlement *transport.Settlement, h holding, now time.Time) change {
	d, c := settlement.Delivery, h.released()
	switch settlement.Action {
	case transport.Retry:
		c.headers, c.due = headersWith(d, settlement.Record), s.dueTime(now, now.Add(settlement.Delay))
	case transport.Dead:
		c.headers, c.due = headersWith(d, settlement.Record), s.formatTime(now)
		c.queue = s.home(&d.Message, settlement.Queue, true)
	default:
		if handled := settlement.Record.Handled; len(handled) > 0 && !slices.Equal(handled, d.Handled) {
			record := d.Record
			record.Handled = handled
			c.headers = headersWith(d, record)
		}
	}
	return c
}

func (s *Store) putBack(changes []change, accepted idSet) []sqldb.Step {
	if len(changes) == 0 {
		return nil
	}
	queues := column(changes, func(c change) string { return c.queue })
	return []sqldb.Step{s.sql.putBack.With(sqldb.Args{
		"ids":     column(changes, func(c change) int64 { return c.id }),
		"holders": column(changes, func(c change) string { return string(c.holder) }),
		"headers": column(changes, func(c change) string { return c.headers }),
		"dues":    column(changes, func(c change) string { return c.due }),
		"queues":  queues,
	}).Each(accepted.add), s.wake(queues)}
}

// forget ends the holds, and tells the cursors of the rows that are now behind them.
func (l *lease) forget(settlements []transport.Settlement, accepted idSet) (settled transport.Settled) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range settlements {
		d := s.Delivery
		h, held := l.held[d]
		delete(l.held, d)
		switch {
		case !held || !accepted[h.id]:
			settled.Refused = append(settled.Refused, d)
		case s.Action == transport.Release:
			l.returned[d.Queue] = append(l.returned[d.Queue], candidate{h.id, len(h.body)})
		}
	}
	return settled
}

func (l *lease) takeReturned(queue string) []candidate {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer delete(l.returned, queue)
	return l.returned[queue]
}
