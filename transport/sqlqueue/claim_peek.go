package sqlqueue

import (
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// peekQueues gives each queue's first claimable row, due or not, and what holds
// the queue back. The last column is the clock after the scan, which times it.
var peekQueues = &statement{Postgres: peeking(pastCursor, "clock_timestamp()"), SQLite: peeking("true", "now()")}

func peeking(cursor, clock string) string {
	return `
		SELECT name, (SELECT seconds(available_at) FROM messenger_messages WHERE id = head), coalesce(head, 0),
		       coalesce(paused, false), coalesce(held_until, 0), coalesce(refilled_at, 0),
		       seconds(now()), seconds(` + clock + `)
		FROM (
			SELECT q.name, (SELECT id FROM messenger_messages
			                WHERE queue_name = q.name AND NOT parked AND ` + cursor + ` AND ` + claimable + `
			                ORDER BY available_at, id LIMIT 1) AS head
			FROM ` + queueList + ` LIMIT @count::bigint
		) AS heads LEFT JOIN messenger_queues ON queue_name = name`
}

// An outlook is what a peek saw.
type outlook struct {
	// first is each queue's first claimable row, if it has one.
	first map[string]position
	// waits says how long until each queue can give a message. It leaves out
	// those that are empty or paused.
	waits map[string]time.Duration
	// heldBack marks the queues whose due rows wait for a pause or a limit to end.
	heldBack map[string]bool

	now  float64 // by the database's clock
	took time.Duration
}

func (s *Store) peek(queues []string, from []position, seen *outlook) step {
	a := args{"count": len(queues)} // a LIMIT keeps each scan from being planned twice, once for each use
	s.addQueueArgs(a, queues, from)
	*seen = outlook{first: map[string]position{}, waits: map[string]time.Duration{}, heldBack: map[string]bool{}}
	return peekQueues.With(a).Each(func(row sqldb.Row) error {
		var (
			queue                       string
			first                       *float64
			id                          int64
			paused                      bool
			heldUntil, refilledAt, done float64
		)
		err := row.Scan(&queue, &first, &id, &paused, &heldUntil, &refilledAt, &seen.now, &done)
		if seen.took = sqldb.Duration(done - seen.now); err != nil || first == nil {
			return err
		}
		seen.first[queue] = position{*first, id}
		opens := max(*first, heldUntil, s.options.Queues[queue].Rate.nextStart(refilledAt))
		if !paused {
			seen.waits[queue] = sqldb.Duration(opens - seen.now)
		}
		seen.heldBack[queue] = *first <= seen.now && (paused || opens > seen.now || s.limited(queue))
		return nil
	})
}

func (o outlook) due(queue string) bool {
	wait, waiting := o.waits[queue]
	return waiting && wait <= 0
}

// soonest returns how long until the next queue falls due, or zero if none will.
func (o outlook) soonest() (soonest time.Duration) {
	for _, wait := range o.waits {
		if wait > 0 && (soonest == 0 || wait < soonest) {
			soonest = wait
		}
	}
	return soonest
}
