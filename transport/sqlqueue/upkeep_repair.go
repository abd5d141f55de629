package sqlqueue

import (
	"context"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// keysPerRepair is how many keys one call of [Store.RepairKeys] looks at.
const keysPerRepair = 500

// nextHeads hops from one key's first row to the next key's, whatever waits behind each.
var nextHeads = &statement{SQL: `
	WITH RECURSIVE hop(head, n) AS (
		SELECT ` + headAfter("@queue::text", "@key::text") + `, 1
		UNION ALL
		SELECT ` + headAfter("m.queue_name", "m.message_key") + `, n + 1
		FROM hop CROSS JOIN messenger_messages AS m WHERE m.id = ANY(ARRAY[hop.head]) AND n < @max
	)
	SELECT queue_name, message_key, CASE WHEN parked THEN ` + isHead + ` ELSE false END
	FROM hop CROSS JOIN messenger_messages AS m WHERE id = ANY(ARRAY[hop.head]) ORDER BY n`}

func headAfter(queue, name string) string {
	const keyed = `SELECT id FROM messenger_messages WHERE message_key IS NOT NULL AND origin IS NULL`
	const first = ` ORDER BY queue_name, message_key, ` + byID + ` LIMIT 1`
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
