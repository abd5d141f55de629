package sqlqueue

import (
	"context"
	"math"
)

// A rate limit is one number for each queue: the time at which its whole burst
// is back. Each start pushes that one gap further.

func (r Rate) gap() float64   { return r.Interval.Seconds() / float64(r.Limit) }
func (r Rate) burst() float64 { return float64(max(r.Burst, 1)) }

// nextStart returns the earliest time that the rate allows a start.
func (r Rate) nextStart(refilledAt float64) float64 {
	if r.Limit == 0 {
		return 0
	}
	return refilledAt - (r.burst()-1)*r.gap()
}

func (s *Store) limited(queue string) bool {
	rules := s.options.Queues[queue]
	return rules.Rate.Limit > 0 || rules.MaxConcurrency > 0
}

const (
	freeSlots   = `@max_concurrency::bigint - (SELECT count(*) FROM messenger_slots WHERE queue_name = @queue)`
	savedStarts = `@burst::float8 - greatest(0,
		coalesce((SELECT refilled_at FROM messenger_queues WHERE queue_name = @queue), 0) - seconds(now())) / @gap::float8`
)

var (
	lockLimits = &statement{Postgres: `SELECT pg_advisory_xact_lock(hashtext('messenger limits'), hashtext(@queue))`}

	// pruneSlots frees a slot however its claim ended, so no other statement needs to.
	pruneSlots = &statement{SQL: `
		DELETE FROM messenger_slots AS s
		WHERE queue_name = @queue AND token IS DISTINCT FROM (
			SELECT CASE WHEN ` + letGo + ` THEN NULL ELSE coalesce(m.token, s.token) END
			FROM messenger_messages AS m WHERE m.id = s.message_id)`}

	claimWithinLimits = claiming(
		`greatest(0, least(@count::bigint, `+freeSlots+`, floor(`+savedStarts+`)::bigint))`,
		`greatest(0, least(@count, `+freeSlots+`, CAST(`+savedStarts+` AS INTEGER)))`)

	takeSlots = onPicked(`
		INSERT INTO messenger_slots (queue_name, message_id, token)
		SELECT queue_name, id, token FROM messenger_messages WHERE id = ANY(@picked)
		ON CONFLICT DO NOTHING`)

	chargeRate = onPicked(`
		INSERT INTO messenger_queues AS q (queue_name, refilled_at)
		SELECT @queue::text, seconds(now()) + count(*) * @gap::float8 FROM messenger_messages WHERE id = ANY(@picked)
		HAVING count(*) > 0
		ON CONFLICT (queue_name) DO UPDATE SET refilled_at = excluded.refilled_at + greatest(0, q.refilled_at - seconds(now()))
		RETURNING refilled_at`)

	// refundRate gives nothing back once another claim has been charged: its starts were spaced by ours.
	refundRate = &statement{SQL: `
		UPDATE messenger_queues SET refilled_at = refilled_at - @refund::float8 WHERE queue_name = @queue AND refilled_at = @charged`}
)

// refund gives a rate limit back the starts of rows that were parked or superseded.
func (c *claim) refund(ctx context.Context, queue string, starts int) {
	if rate := c.store.options.Queues[queue].Rate; rate.Limit > 0 {
		a := args{"queue": queue, "refund": float64(starts) * rate.gap(), "charged": c.charged}
		_ = c.db.Run(ctx, refundRate.With(a)) // the next start only comes later
	}
}

// limitedSteps take a queue's allowance in the claim's own transaction, so that
// a worker never holds a message that it may not start.
func (c *claim) limitedSteps(a args, queue string, pick picker) []step {
	const unlimited = math.MaxInt32
	rules := c.store.options.Queues[queue]
	a["queue"], a["count"] = queue, min(c.want.Count, c.want.Ready)
	a["max_concurrency"], a["burst"], a["gap"] = unlimited, float64(unlimited), 1.0

	before, after := []step{lockLimits.With(a)}, []step(nil)
	if rules.MaxConcurrency > 0 {
		a["max_concurrency"] = rules.MaxConcurrency
		before, after = append(before, pruneSlots.With(a)), append(after, takeSlots.With(a))
	}
	if rules.Rate.Limit > 0 {
		a["burst"], a["gap"] = rules.Rate.burst(), rules.Rate.gap()
		after = append(after, chargeRate.With(a).Into(&c.charged))
	}
	return append(append(before, pick(claimWithinLimits)), after...)
}
