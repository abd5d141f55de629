package sqlqueue

import "time"

// Conditions that several statements share. q is a row of [queueList].
const (
	// claimable is true of a row that can be claimed once it is due. Expired rows
	// wait for upkeep, and a dead letter with a key runs only by being retried.
	claimable = `token IS NULL AND (origin IS NULL OR message_key IS NULL)
		AND CASE WHEN expires_at IS NOT NULL THEN expires_at > now()
		         WHEN q.ttl > 0 THEN available_at > after(now(), -q.ttl) ELSE true END`

	// notVoided is true until someone starts taking this claim's rows back.
	notVoided = `EXISTS (SELECT 1 FROM messenger_workers WHERE id = @worker AND voided < @token)`
	mayClaim  = `EXISTS (SELECT 1 FROM messenger_workers WHERE id = @worker AND voided < @token AND NOT stop)`

	queueIsOpen = `NOT EXISTS (
		SELECT 1 FROM messenger_queues WHERE queue_name = q.name AND (paused OR held_until > seconds(now())))`

	queueList = `unnest(@queues::text[], @ttls::float8[], @from_at::float8[], @from_id::bigint[]) AS q(name, ttl, from_at, from_id)`
	// onlyQueue is a queueList of one, which is quicker to start.
	onlyQueue = `(SELECT (@queues::text[])[1], (@ttls::float8[])[1], (@from_at::float8[])[1], (@from_id::bigint[])[1]) AS q(name, ttl, from_at, from_id)`
	// pastCursor skips the dead index entries that PostgreSQL keeps until a vacuum.
	pastCursor = `(available_at, id) > (to_timestamp(q.from_at), q.from_id)`

	// dueRows locks rows m as they are asked for. Its loop over the queues ends
	// with them, so a later queue is not touched while an earlier one has rows.
	dueRows = `LATERAL (
		SELECT ctid, octet_length(body) AS size FROM messenger_messages
		WHERE queue_name = q.name AND NOT parked AND ` + pastCursor + ` AND available_at <= now()
		  AND ` + claimable + ` AND ` + queueIsOpen + `
		ORDER BY available_at, id
		FOR NO KEY UPDATE SKIP LOCKED
	) AS m WHERE ` + mayClaim

	claimed = `worker = @worker, token = @token, delivered_at = now()`
)

func (s *Store) addQueueArgs(a args, queues []string, from []position) {
	if from == nil {
		from = make([]position, len(queues))
	}
	a["queues"] = queues
	a["ttls"] = column(queues, func(queue *string) time.Duration { return s.options.Queues[*queue].TTL })
	a["from_at"] = column(from, func(p *position) float64 { return p.at })
	a["from_id"] = column(from, func(p *position) int64 { return p.id })
	if s.IsSQLite() { // it has no dead entries to skip, and its JSON no infinity
		a["from_at"] = make([]float64, len(queues))
		a["queue"], a["ttl"] = queues[0], s.options.Queues[queues[0]].TTL
	}
}

var claimDue = claiming("@count", "@count")

// claiming takes due rows up to a count, which each dialect words for itself, and up to @bytes.
// On PostgreSQL the rows are gathered first, which runs the locking subquery
// exactly once, and spares most claims the running sum.
func claiming(postgresCount, sqliteCount string) *statement {
	const withinBytes = `sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size < @bytes::bigint AS fits`
	return &statement{
		Postgres: picking(`
			UPDATE messenger_messages SET ` + claimed + `
			WHERE ctid = ANY((
				SELECT CASE WHEN total < @bytes::bigint THEN places ELSE places[:(
					SELECT count(*) FROM (SELECT ` + withinBytes + ` FROM unnest(sizes) AS size) AS sized WHERE fits)] END
				FROM (
					SELECT array_agg(ctid) AS places, array_agg(size) AS sizes, sum(size) AS total
					FROM (SELECT m.ctid, m.size FROM ` + queueList + `, ` + dueRows + ` LIMIT ` + postgresCount + `) AS due
				) AS gathered)::tid[])`),
		SQLite: `
			UPDATE messenger_messages SET ` + claimed + `
			WHERE id IN (
				SELECT id FROM (
					SELECT id, ` + withinBytes + ` FROM (
						SELECT id, octet_length(body) AS size FROM (SELECT @queue AS name, @ttl AS ttl) AS q, messenger_messages
						WHERE queue_name = @queue AND NOT parked AND available_at <= now()
						  AND ` + claimable + ` AND ` + queueIsOpen + ` AND ` + mayClaim + `
						ORDER BY available_at, id
						LIMIT ` + sqliteCount + `)
				) WHERE fits)
			RETURNING id`,
	}
}
