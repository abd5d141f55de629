package sqlqueue

import (
	"context"
	"errors"
	"slices"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

var (
	pickForExport = &statement{SQL: `UPDATE messenger_messages SET delivered_at = now() WHERE ` + retriable + ` RETURNING id`}
	undoExport    = &statement{SQL: `UPDATE messenger_messages SET delivered_at = NULL WHERE ` + asListed}
)

// Export moves dead letters to another store: it removes those whose ids send
// returns. If the process ends in between they are in both, and can be exported
// again a minute later. Until then no other operator gets them.
func (s *Store) Export(ctx context.Context, letters []Summary, send func([]*transport.Delivery) (sent []int64, err error)) error {
	for _, group := range byQueue(letters) {
		for len(group) > 0 {
			n := fitInMemory(group)
			if err := s.export(ctx, group[:n], send); err != nil {
				return err
			}
			group = group[n:]
		}
	}
	return nil
}

// fitInMemory returns how many of the first messages to read at once: at least one.
func fitInMemory(messages []Summary) int {
	var size int64
	for i, m := range messages {
		if size += m.Size; size > insertBytes {
			return max(i, 1)
		}
	}
	return len(messages)
}

func (s *Store) export(ctx context.Context, letters []Summary, send func([]*transport.Delivery) ([]int64, error)) error {
	var (
		queue        = letters[0].Queue
		picked, sent []int64
		contents     []*transport.Delivery
	)
	err := s.run(ctx, pickForExport.With(args{"ids": idsOf(letters), "queue": queue}).Each(sqldb.Collect(&picked)))
	if err != nil || len(picked) == 0 {
		return err
	}
	if err = s.read(ctx, contentsByID.With(args{"ids": picked}).Each(collectContents(&contents))); err == nil {
		sent, err = send(contents)
	}

	ctx = context.WithoutCancel(ctx) // an interrupt must not leave them in both stores
	_, removeErr := s.Remove(ctx, slices.DeleteFunc(slices.Clone(letters), func(m Summary) bool { return !slices.Contains(sent, m.ID) }))
	if err = errors.Join(err, removeErr); len(sent) < len(picked) {
		err = errors.Join(err, s.run(ctx, undoExport.With(args{"ids": picked, "queue": queue})))
	}
	return err
}
