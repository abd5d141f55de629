package sqlqueue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// letGo is true of a row that nobody holds, and whose last handler no longer lingers.
const letGo = `token IS NULL AND coalesce(delivered_at <= now(), true)`

var (
	removeHeld = removing(`USING `+runs+` WHERE `+heldInRun, `WHERE `+stillHeld, "id", "")

	handBack = &statement{SQL: `UPDATE messenger_messages SET ` + unclaimed + ` WHERE ` + stillHeld + ` RETURNING id`}

	// reschedule makes retries and dead letters. Joining with = would let a plan
	// made for an empty table scan all of it.
	reschedule = &statement{SQL: `
		UPDATE messenger_messages SET worker = NULL, token = NULL,
			delivered_at = CASE WHEN s.lingers > 0 THEN after(now(), s.lingers) END,
			queue_name = s.queue, origin = nullif(s.died_in, ''), available_at = after(now(), s.delay),
			failures = s.failed, history = s.attempts, last_error = s.error, handled = handled || s.succeeded,
			turn = CASE WHEN s.died_in = '' THEN turn ELSE ` + unmarked + ` END,
			expires_at = CASE WHEN s.died_in = '' THEN expires_at END
		FROM unnest(@ids::bigint[], @tokens::bigint[], @queues::text[], @origins::text[], @delays::float8[],
		            @failures::bigint[], @histories::text[], @errors::text[], @handled::text[], @lingers::float8[])
		     AS s(message, claim, queue, died_in, delay, failed, attempts, error, succeeded, lingers)
		WHERE id = ANY(ARRAY[s.message]) AND token = s.claim
		RETURNING id`}

	holdQueue = &statement{SQL: `
		INSERT INTO messenger_queues AS q (queue_name, held_until) VALUES (@queue, seconds(now()) + @hold::float8)
		ON CONFLICT (queue_name) DO UPDATE SET held_until = greatest(q.held_until, excluded.held_until)`}
)

func (l *lease) Settle(ctx context.Context, settlements []transport.Settlement) (transport.Settled, error) {
	result, err := l.settle(ctx, settlements)
	if !sqldb.Rejected(err) {
		return result, err
	}
	// One bad row must not fail the rest.
	if half := len(settlements) / 2; half > 0 {
		first, firstErr := l.Settle(ctx, settlements[:half])
		second, secondErr := l.Settle(ctx, settlements[half:])
		return transport.Settled{
			Refused:    append(first.Refused, second.Refused...),
			Superseded: append(first.Superseded, second.Superseded...),
		}, cmp.Or(firstErr, secondErr)
	}
	bad := settlements[0]
	attempt := bad.Record.History.Last()
	attempt.Error, attempt.Stack = "the error could not be stored: "+err.Error(), ""
	bad.Record.History = bad.Delivery.History.With(attempt)
	return l.settle(ctx, []transport.Settlement{bad})
}

// settle applies all the settlements in one transaction.
func (l *lease) settle(ctx context.Context, settlements []transport.Settlement) (result transport.Settled, err error) {
	var (
		applied = make([]int64, 0, len(settlements))
		keys    = new(keySet)
		passes  = keys.passSteps(settlements, l.reach.Load())
		steps   = slices.Concat(holdSteps(settlements), passes, l.store.settleSteps(settlements, sqldb.Collect(&applied)))
	)
	if len(steps) == 0 {
		return result, nil
	}
	if steps = l.store.underKeys(keys, steps...); len(passes) > 0 {
		steps = slices.Insert(steps, 0, asWorker.With(args{"worker": l.worker.ID}))
	}
	if err := l.db.Run(ctx, steps...); err != nil {
		return result, err
	}
	l.reveal(settlements, keys)
	l.reach.Store(keys.reach())

	result.Superseded = keys.superseded
	if len(applied) < len(settlements) {
		result.Refused = l.refused(ctx, settlements, applied)
	}
	l.held.Add(-int64(len(applied))) // a repeated settlement must not count twice
	return result, nil
}

func (s *Store) settleSteps(settlements []transport.Settlement, applied func(sqldb.Row) error) (steps []step) {
	var (
		ending      = batches{}
		rescheduled []transport.Settlement
	)
	for _, st := range settlements {
		d := st.Delivery
		if st.Action == transport.Retry || st.Action == transport.Dead {
			rescheduled = append(rescheduled, st)
			continue
		}
		if handled := encodeHandled(st.Record.Handled, d.Handled); st.Action == transport.Release && handled != "" {
			steps = append(steps, markHandled.With(args{"id": idOf(d), "token": d.Token, "handled": handled}))
		}
		ending.add(&st)
	}

	for b, ids := range ending {
		switch a := heldArgs(ids, b.token); b.action {
		case transport.Done:
			steps = append(steps, s.remove(removeHeld, a, outcomeHandled, applied)...)
		case transport.Cancel:
			steps = append(steps, s.remove(removeHeld, a, outcomeCancelled, applied)...)
		default:
			steps = append(steps, handBack.With(a).Each(applied))
		}
	}
	if len(rescheduled) > 0 {
		steps = append(steps, rescheduleStep(rescheduled).Each(applied))
	}
	return steps
}

// holdSteps come before any row is locked, and wait for claims under a limit.
// Those lock their rows first and the queue's last, so the two could deadlock.
func holdSteps(settlements []transport.Settlement) (steps []step) {
	holds := map[string]time.Duration{}
	for _, s := range settlements {
		if queue := s.Delivery.Queue; s.Hold > 0 {
			holds[queue] = max(holds[queue], s.Hold)
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(holds)) {
		a := args{"queue": queue, "hold": holds[queue]}
		steps = append(steps, lockLimits.With(a), holdQueue.With(a))
	}
	return steps
}

// rescheduleStep takes its own copy of the settlements.
func rescheduleStep(all []transport.Settlement) step {
	type settlement = transport.Settlement
	for i := range all {
		s, d := &all[i], all[i].Delivery
		if s.Action == transport.Dead {
			s.Record.Origin, s.Delay = cmp.Or(d.Origin, d.Queue), 0
		} else {
			s.Record.Origin, s.Queue = d.Origin, d.Queue
		}
	}
	return reschedule.With(args{
		"ids":       column(all, func(s *settlement) int64 { return idOf(s.Delivery) }),
		"tokens":    column(all, func(s *settlement) int64 { return s.Delivery.Token }),
		"queues":    column(all, func(s *settlement) string { return s.Queue }),
		"origins":   column(all, func(s *settlement) string { return s.Record.Origin }),
		"delays":    column(all, func(s *settlement) time.Duration { return min(max(s.Delay, 0), transport.MaxWait) }),
		"failures":  column(all, func(s *settlement) int64 { return int64(s.Record.Failures) }),
		"histories": column(all, func(s *settlement) string { return encodeHistory(s.Record.History) }),
		"errors":    column(all, func(s *settlement) string { return lastError(s.Record.History) }),
		"handled":   column(all, func(s *settlement) string { return encodeHandled(s.Record.Handled, s.Delivery.Handled) }),
		"lingers":   column(all, func(s *settlement) time.Duration { return s.Lingers }),
	})
}

// reveal points claims at the rows that a settle has put behind the cursors.
func (l *lease) reveal(settlements []transport.Settlement, keys *keySet) {
	if keys.unparked != nil {
		l.cursors.rewind(l.worker.Queues, keys.unparked.before())
	}
	for _, s := range settlements {
		if d := s.Delivery; s.Action == transport.Release {
			l.cursors.rewind([]string{d.Queue}, position{at: sqldb.Seconds(d.DueAt)})
			l.store.waker.wake(d.Queue)
		}
	}
}
