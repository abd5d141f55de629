package sqlqueue

import (
	"context"
	"slices"

	"github.com/messenger/messenger/transport"
)

// Send implements [transport.Sender]. Concurrent small sends share a commit.
func (s *Store) Send(ctx context.Context, messages []transport.Message) ([]transport.Receipt, error) {
	rows, err := rowsOf(messages)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A unique row can wait for another transaction, and must not hold up others.
	if fitTogether(rows) < len(rows) || !rows[0].shares() {
		return s.group.alone(ctx, rows)
	}
	return s.group.send(ctx, rows)
}

// insert commits rows and wakes the workers.
func (s *Store) insert(ctx context.Context, rows []row) ([]transport.Receipt, error) {
	in := newInsertion(rows, true)
	err := s.waker.with(ctx, queuesOf(rows), func(wake ...step) error {
		return s.run(ctx, append(in.steps, wake...)...)
	})
	if err != nil {
		return nil, err
	}
	return in.receipts(), nil
}

func queuesOf(rows []row) (queues []string) {
	for i := range rows {
		if !slices.Contains(queues, rows[i].queue) {
			queues = append(queues, rows[i].queue)
		}
	}
	return queues
}
