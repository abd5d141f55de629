package doctrine

import (
	"context"
	"maps"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	pageSize = 10_000
	// mostForeign bounds what is remembered of a queue whose end no pass reaches.
	mostForeign = 1 << 20
	// overlap is how far behind the clock a poll resumes, for rows that commit out of order.
	overlap = 2 * time.Second

	// A pass starts again from the top, for late commits and for rows that others
	// have released, as often as keeps that a small part of the worker's time.
	passPerScan    = 30
	passPerForeign = 100 * time.Microsecond
	longestPass    = 30 * time.Second
)

// A cursor is one worker's way through one queue, by due time and id. Nothing
// in the table may record that a row is PHP's, so the cursor remembers it.
type cursor struct {
	queue string

	ahead     []candidate
	afterTime string
	afterID   int64
	ended     bool // there is nothing beyond ahead, as of this claim

	pass      int
	started   time.Time
	firstScan time.Duration
	complete  bool // the pass has reached the end once
	// foreign holds the rows that are left to PHP, with the last pass that saw each.
	foreign map[int64]int
}

// A candidate is a row that was free when it was scanned.
type candidate struct {
	id   int64
	size int
}

// resume prepares for a claim.
func (c *cursor) resume(now time.Time) {
	c.ended = false
	stepping := time.Duration(len(c.foreign)) * passPerForeign
	if now.Sub(c.started) > min(passPerScan*c.firstScan+stepping, longestPass) {
		c.restart(now)
	}
}

func (c *cursor) restart(now time.Time) {
	if len(c.foreign) > mostForeign {
		c.forgetUnseen()
	}
	*c = cursor{queue: c.queue, afterTime: "0001-01-01 00:00:00", pass: c.pass + 1, started: now, foreign: c.foreign}
}

func (c *cursor) forgetUnseen() {
	maps.DeleteFunc(c.foreign, func(_ int64, pass int) bool { return pass != c.pass })
}

// scan reads the next page of candidates.
func (c *cursor) scan(ctx context.Context, s *Store) error {
	now := time.Now()
	args := s.about(c.queue, now)
	args["after_time"], args["after_id"], args["limit"] = c.afterTime, c.afterID, pageSize
	var (
		next  candidate
		found int64
	)
	err := s.db.Reserved().Read(ctx, s.sql.scan.With(args).Count(&found).Each(func(row sqldb.Row) error {
		if err := row.Scan(&next.id, &c.afterTime, &next.size); err != nil {
			return err
		}
		if c.afterID = next.id; c.foreign[next.id] > 0 {
			c.foreign[next.id] = c.pass
		} else {
			c.ahead = append(c.ahead, next)
		}
		return nil
	}))
	if err != nil {
		return err
	}
	if c.firstScan == 0 {
		c.firstScan = time.Since(now)
	}
	if c.ended = found < pageSize; c.ended {
		c.afterTime, c.afterID = s.formatTime(now.Add(-overlap)), 0
	}
	if c.ended && !c.complete {
		c.complete = true
		c.forgetUnseen()
	}
	return nil
}

// pop removes up to count candidates, ending with the one that reaches bytes.
func (c *cursor) pop(count, bytes int) (front []candidate) {
	n := 0
	for ; n < min(count, len(c.ahead)) && bytes > 0; n++ {
		bytes -= c.ahead[n].size
	}
	front, c.ahead = c.ahead[:n], c.ahead[n:]
	return front
}
