package sqlqueue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// The steps of upkeep are [Store.Expire], [Store.FinishCancels] and the two
// here. Any number of processes may run them at once. Each only reads unless
// there is work, and leaves what takes long to its next call.

// BatchSize is how many messages upkeep and operators change in one transaction.
const BatchSize = 1000

// inBatches repeats a step while it finds a full batch, for about a second at most.
func inBatches(batch func() (found int, err error)) error {
	for start := time.Now(); ; {
		if found, err := batch(); err != nil || found < BatchSize || time.Since(start) > time.Second {
			return err
		}
	}
}

// bookmarks say where the steps that walk through all keys go on.
type bookmarks struct {
	repaired atomic.Pointer[key]
	parked   sync.Map // of queue to Position
}

func (b *bookmarks) parkedIn(queue string) Position {
	value, _ := b.parked.Load(queue)
	position, _ := value.(Position)
	return position
}

var (
	queuesWithKept = queueNames("messenger_handled", "true")

	findStaleKept = &statement{SQL: `
		SELECT id FROM messenger_handled WHERE queue_name = @queue AND finished_at <= after(now(), -@keep::float8)
		ORDER BY finished_at, id LIMIT @max`}
	deleteKept = &statement{SQL: `DELETE FROM messenger_handled WHERE id = ANY(@ids)`}
)

// PruneHandled deletes the kept messages that are older than their queue's
// KeepHandled, which is all of them once it has none, and returns their number.
func (s *Store) PruneHandled(ctx context.Context) (pruned int64, err error) {
	var queues []string
	if err := s.read(ctx, queuesWithKept.With(nil).Each(sqldb.Collect(&queues))); err != nil || len(queues) == 0 {
		return 0, err
	}
	err = inBatches(func() (int, error) {
		var ids []int64
		steps := column(queues, func(queue *string) step {
			a := args{"queue": *queue, "keep": s.options.Queues[*queue].KeepHandled, "max": BatchSize}
			return findStaleKept.With(a).Each(sqldb.Collect(&ids))
		})
		if err := s.read(ctx, steps...); err != nil || len(ids) == 0 {
			return 0, err
		}
		return len(ids), s.run(ctx, deleteKept.With(args{"ids": ids}).Count(&pruned))
	})
	return pruned, err
}

// keysPerRepair is how many keys one call of [Store.RepairKeys] looks at.
const keysPerRepair = 500

// nextHeads hops from one key's head to the next, whatever waits behind each.
var nextHeads = &statement{SQL: `
	WITH RECURSIVE hop(head, n) AS (
		SELECT ` + headAfter("@queue::text", "@key::text") + `, 1
		UNION ALL
		SELECT ` + headAfter("m.queue_name", "m.message_key") + `, n + 1
		FROM hop CROSS JOIN messenger_messages AS m WHERE m.id = ANY(ARRAY[hop.head]) AND n < @max
	)
	SELECT queue_name, message_key, parked FROM hop CROSS JOIN messenger_messages WHERE id = ANY(ARRAY[hop.head]) ORDER BY n`}

func headAfter(queue, name string) string {
	const keyed = `SELECT id FROM messenger_messages WHERE message_key IS NOT NULL AND origin IS NULL`
	const first = ` ORDER BY queue_name, message_key, turn, id LIMIT 1`
	return `coalesce((` + keyed + ` AND queue_name = ` + queue + ` AND message_key > ` + name + first + `),
		(` + keyed + ` AND queue_name > ` + queue + first + `))`
}

// RepairKeys unparks the heads that are parked, which happens only when plain SQL
// deletes the message before one, and returns their number. Each call looks at
// some keys, and the next goes on from there.
func (s *Store) RepairKeys(ctx context.Context) (repaired int, err error) {
	var (
		last  key
		seen  int64
		stuck keySet
	)
	if from := s.bookmarks.repaired.Load(); from != nil {
		last = *from
	}
	a := args{"queue": last.queue, "key": last.name, "max": keysPerRepair}
	err = s.read(ctx, nextHeads.With(a).Count(&seen).Each(func(row sqldb.Row) error {
		var parked bool
		err := row.Scan(&last.queue, &last.name, &parked)
		if parked {
			stuck.add(last.queue, last.name)
		}
		return err
	}))
	if err == nil && len(stuck.keys) > 0 {
		err = s.run(ctx, s.underKeys(&stuck)...)
	}
	if err != nil {
		return 0, err
	}
	for k := range stuck.keys {
		s.waker.wake(k.queue)
	}
	if seen < keysPerRepair {
		last = key{}
	}
	s.bookmarks.repaired.Store(&last)
	return len(stuck.keys), nil
}
