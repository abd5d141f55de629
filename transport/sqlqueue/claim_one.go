package sqlqueue

import (
	"context"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A claim of one message is all that stands between a wake-up and its handler.
// Most of its time goes to starting statements, so on PostgreSQL it has a small
// one of its own, which brings the message along if it can.

// comesAlong is true of a row with no past to read, and so short that a socket's
// buffer takes it even if the worker has stopped reading.
const comesAlong = `octet_length(body) + octet_length(headers) <= 8000
	AND failures = 0 AND crashes = 0 AND handled = '' AND history = '' AND origin IS NULL AND NOT body_base64`

var claimOneOfMany, claimOneOfOne = claimingOne(queueList), claimingOne(onlyQueue)

// claimingOne also returns the time that its scan took.
func claimingOne(queues string) *statement {
	return &statement{Postgres: `
		UPDATE messenger_messages SET ` + claimed + `
		WHERE ctid = (SELECT m.ctid FROM ` + queues + `, ` + dueRows + ` LIMIT 1)
		RETURNING id, queue_name, type, CASE WHEN ` + comesAlong + ` THEN ARRAY[body, headers] END,
		          ` + keyAndTimes + `, seconds(clock_timestamp() - now())`}
}

// takeOne returns one row or none. Of an outlook, it sees only what its scan took.
func (c *claim) takeOne(ctx context.Context, queues []string, from []position, seen *outlook) ([]claimedRow, error) {
	a, claimOne := c.begin(), claimOneOfMany
	if c.store.addQueueArgs(a, queues, from); len(queues) == 1 {
		claimOne = claimOneOfOne
	}
	var (
		r     scanned
		texts []string
		took  float64
	)
	err := c.db.Run(ctx, asWorker.With(a),
		claimOne.With(a).Into(&r.id, &r.queue, &r.kind, &texts, &r.key, &r.mode, &r.hasTurn, &r.createdAt, &r.availableAt, &took))
	if err != nil || r.queue == "" {
		return nil, err
	}
	if seen.took = sqldb.Duration(took); texts == nil {
		return c.fetchByID(ctx, []int64{r.id})
	}
	r.body, r.headers = []byte(texts[0]), sqldb.Text(texts[1])
	return []claimedRow{r.claimed()}, nil
}
