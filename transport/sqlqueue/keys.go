package sqlqueue

import (
	"hash/crc32"
	"slices"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// How the messages of a key take turns.
//
// A key's head is its first live row by (turn, id). Two things always hold:
//
//   - Only a row with turn 0 may run, and a key has at most one. It keeps its turn
//     through retries, releases and crashes, so nothing overtakes it.
//   - The head is not parked, so a claim will find it.
//
// Producers only insert. A worker claims a keyed row like any other, and then
// either gives it the turn or parks it (keys_admit.go). Whatever may change a key's
// head runs in [Store.underKeys], which unparks the next.

// keyBuckets bounds the locks that one transaction takes. A lock for each key
// would use up PostgreSQL's shared memory.
const keyBuckets = 256

const (
	keyList = `unnest(@key_queues::text[], @keys::text[]) AS k(queue, name)`
	heads   = `ANY(ARRAY(SELECT (` + headOfKey + `) FROM ` + keyList + `))`

	needsNoAdmission = `available_at <= now() AND key_mode IS DISTINCT FROM 'latest'`

	headOfKey = `SELECT id FROM messenger_messages
		WHERE queue_name = k.queue AND message_key = k.name AND origin IS NULL ORDER BY turn, id LIMIT 1`
)

var (
	// lockKeys is a statement of its own, so that the later ones see all that
	// the locks' last holders did. Ascending order rules out deadlocks.
	lockKeys = &statement{Postgres: `
		SELECT count(pg_advisory_xact_lock(hashtext('messenger keys'), bucket)) FROM unnest(@buckets::int[]) AS bucket`}

	// unparkHeads also gives a due head its turn, parked or not, which spares it
	// the admission after its claim. One that may yet be superseded cannot skip that.
	unparkHeads = &statement{SQL: `
		UPDATE messenger_messages SET parked = false,
			turn = CASE WHEN ` + needsNoAdmission + ` THEN 0 ELSE turn END
		WHERE id = ` + heads + ` AND (parked OR turn = 1 AND token IS NULL AND ` + needsNoAdmission + `)
		RETURNING seconds(available_at)`}

	// markOvertaken marks the dead letters that a later message of their key has
	// passed. It runs while that message is still there, to see that it is still held.
	markOvertaken = &statement{
		Postgres: `
			UPDATE messenger_messages SET overtaken = true WHERE id = ANY(ARRAY(
				SELECT unnest(ARRAY(SELECT id FROM messenger_messages WHERE ` + overtakenBy + `)) FROM ` + doneList + `
				WHERE (SELECT true FROM messenger_messages WHERE origin IS NOT NULL AND message_key IS NOT NULL ORDER BY origin LIMIT 1)))`,
		SQLite: `
			UPDATE messenger_messages SET overtaken = true WHERE id IN (
				SELECT id FROM ` + doneList + ` CROSS JOIN messenger_messages WHERE ` + overtakenBy + `)`,
	}
)

const (
	doneList    = `unnest(@done_queues::text[], @done_keys::text[], @done_ids::bigint[], @done_tokens::bigint[]) AS k(queue, name, done, claim)`
	overtakenBy = `origin = k.queue AND message_key = k.name AND id + 0 < k.done AND NOT overtaken
		AND k.claim = (SELECT token FROM messenger_messages WHERE id = k.done)`
)

// A key is scoped to its queue.
type key struct{ queue, name string }

// A keySet is the keys that one transaction touches, and then what happened to them.
type keySet struct {
	keys   map[key]bool
	latest map[latestKey]bool    // where rows may be outdated
	done   []*transport.Delivery // handled, and so overtaking dead letters

	superseded []transport.Superseded
	unparked   *position // the earliest
}

func (ks *keySet) add(queue, name string) {
	if ks.keys == nil {
		ks.keys = map[key]bool{}
	}
	ks.keys[key{queue, name}] = true
}

func keysOf(settlements []transport.Settlement) *keySet {
	ks := new(keySet)
	for _, s := range settlements {
		d := s.Delivery
		if d.Key == "" {
			continue
		}
		ks.add(d.Queue, d.Key)
		switch {
		case s.Action == transport.Done:
			ks.done = append(ks.done, d)
		case d.KeyMode == transport.Latest:
			ks.addLatest(d.Queue, d.Key, d.Type)
		}
	}
	return ks
}

// underKeys makes one transaction of steps that may change the keys' heads.
func (s *Store) underKeys(ks *keySet, steps ...step) []step {
	if len(ks.keys) == 0 {
		return steps
	}
	a := ks.addArgs(args{"token": 0})
	supersede, report := s.supersede(ks, a)
	all := slices.Concat([]step{lockKeys.With(a)}, ks.overtake(), steps, supersede, []step{ks.unpark(a)})
	if report != nil {
		all = append(append(all, sqldb.Commit), report...)
	}
	return all
}

func (ks *keySet) addArgs(a args) args {
	var (
		queues, names []string
		buckets       []int32
	)
	for k := range ks.keys {
		queues, names = append(queues, k.queue), append(names, k.name)
		buckets = append(buckets, int32(crc32.ChecksumIEEE([]byte(k.name))%keyBuckets))
	}
	slices.Sort(buckets)
	a["key_queues"], a["keys"], a["buckets"] = queues, names, slices.Compact(buckets)
	return a
}

func (ks *keySet) unpark(a args) step {
	return unparkHeads.With(a).Each(func(row sqldb.Row) error {
		var p position
		err := row.Scan(&p.at)
		if ks.unparked == nil || p.at < ks.unparked.at {
			ks.unparked = &p
		}
		return err
	})
}

func (ks *keySet) overtake() []step {
	if len(ks.done) == 0 {
		return nil
	}
	return []step{markOvertaken.With(args{
		"done_queues": column(ks.done, func(d **transport.Delivery) string { return (*d).Queue }),
		"done_keys":   column(ks.done, func(d **transport.Delivery) string { return (*d).Key }),
		"done_ids":    column(ks.done, func(d **transport.Delivery) int64 { return idOf(*d) }),
		"done_tokens": column(ks.done, func(d **transport.Delivery) int64 { return (*d).Token }),
	})}
}
