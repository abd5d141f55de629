package doctrine

import (
	"context"
	"encoding/base64"
	"slices"
	"strconv"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	// insertSize is the most rows in one statement.
	insertSize = 1000
	// unreadableSuffix makes a queue_name that no transport of PHP's reads.
	unreadableSuffix = ".unreadable"
)

// Adapt implements [transport.Shared].
func (s *Store) Adapt(m *transport.Message, value any) error {
	return s.queue(m.Queue).Format.Adapt(m, value)
}

// Send implements [transport.Store].
func (s *Store) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	var (
		steps  []sqldb.Step
		ids    []int64
		queues []string
		now    = time.Now()
	)
	for batch := range slices.Chunk(messages, insertSize) {
		rows, err := s.newRows(batch, now)
		if err != nil {
			return nil, err
		}
		queues = append(queues, rows.queues...)
		steps = append(steps, s.sql.insert.With(sqldb.Args{
			"bodies": rows.bodies, "headers": rows.headers, "queues": rows.queues, "dues": rows.dues, "clock": s.formatTime(now),
		}).Each(sqldb.Collect(&ids)))
	}
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	if err := s.db.Run(ctx, append(steps, s.wake(queues))...); err != nil {
		return nil, err
	}
	slices.Sort(ids) // as they were inserted
	receipts := make([]transport.Receipt, len(ids))
	for i, id := range ids {
		receipts[i].ID = strconv.FormatInt(id, 10)
	}
	return receipts, nil
}

type newRows struct{ bodies, headers, queues, dues []string }

func (s *Store) newRows(messages []transport.Message, now time.Time) (rows newRows, err error) {
	for i := range messages {
		m := &messages[i]
		e, err := s.queue(m.Queue).Format.Encode(m)
		if err != nil {
			return rows, err
		}
		if !transport.IsText(e.Body) { // only a dead letter can be so
			e.Body, e.Headers["Content-Transfer-Encoding"] = base64.StdEncoding.AppendEncode(nil, e.Body), "base64"
		}
		due := now.Add(m.Delay)
		if m.DueAt.After(due) {
			due = m.DueAt
		}
		rows.bodies = append(rows.bodies, string(e.Body))
		rows.headers = append(rows.headers, transport.EncodeHeaders(e.Headers))
		rows.dues = append(rows.dues, s.dueTime(now, due))
		rows.queues = append(rows.queues, s.home(m, m.Queue, m.Origin != ""))
	}
	return rows, nil
}

// home returns the queue_name for m. A dead letter that PHP cannot read is kept
// beside the queue, as even messenger:failed:show would delete it.
func (s *Store) home(m *transport.Message, queue string, dead bool) string {
	q := s.queue(queue)
	if !dead || q.Format.Reads(m) {
		return q.Name
	}
	s.options.Log.Warn("PHP would delete a dead letter that it cannot read, so it goes under a queue_name of its own",
		"type", m.Type, "table", s.options.Table, "queue_name", q.Name+unreadableSuffix)
	return q.Name + unreadableSuffix
}

// wake notifies as Symfony does. PHP's idle workers would otherwise not look
// for a minute, on a table that has no trigger.
func (s *Store) wake(queues []string) sqldb.Step {
	return sqldb.NotifyStep(s.options.Table, slices.Compact(slices.Sorted(slices.Values(queues))))
}
