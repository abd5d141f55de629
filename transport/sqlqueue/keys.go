package sqlqueue

import (
	"hash/crc32"
	"slices"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// How the messages of a key take turns.
//
// A key's head is the row that has its turn, or else its first live row by id.
// The two differ when a row with a lower id commits late. Two things always hold:
//
//   - Only a row that has the turn may run, and a key has at most one. It keeps
//     its turn through retries, releases and crashes, so nothing overtakes it.
//   - The head is not parked, so a claim will find it.
//
// Producers only insert. A worker claims a keyed row like any other, and then
// either gives it the turn or parks it (keys_admit.go). A row that ends passes the
// turn on (keys_pass.go). Whatever may change a key's head runs in [Store.underKeys].

// The values of the column turn. No index covers it, so that passing the turn
// touches none. Instead [holderOfKey] reads a key's rows as far as the first that is marked.
const (
	hasTurn  = `0`
	unmarked = `1`
	// nextUp marks a row that was its key's head. No later row gets the turn while it lives.
	nextUp = `2`
)

// keyBuckets bounds the locks that one transaction takes. A lock for each key
// would use up PostgreSQL's shared memory.
const keyBuckets = 256

// Parts of statements about a key k.
const (
	keyList   = `unnest(@key_queues::text[], @keys::text[]) AS k(queue, name)`
	rowsOfKey = `FROM messenger_messages WHERE queue_name = k.queue AND message_key = k.name AND origin IS NULL`
	// byID is an order that the index of keys has and the primary key has not, whatever the statistics say.
	byID = `id NULLS FIRST`

	firstOfKey  = `SELECT id ` + rowsOfKey + ` ORDER BY ` + byID + ` LIMIT 1`
	holderOfKey = `SELECT CASE WHEN turn = ` + hasTurn + ` THEN id END ` + rowsOfKey + ` AND turn <> ` + unmarked + ` ORDER BY ` + byID + ` LIMIT 1`

	// keyOfRow makes k of a row m.
	keyOfRow = `(SELECT m.queue_name AS queue, m.message_key AS name) AS k`
	// headFromFirst is the head of the key whose first row is m: itself, unless a later one has the turn.
	headFromFirst = `coalesce((SELECT (` + holderOfKey + `) FROM ` + keyOfRow + `), m.id)`
	isHead        = `m.id = ` + headFromFirst
)

var (
	// lockKeys is a statement of its own, so that the later ones see all that
	// the locks' last holders did. Ascending order rules out deadlocks.
	lockKeys = &statement{Postgres: `
		SELECT count(pg_advisory_xact_lock(hashtext('messenger keys'), bucket)) FROM unnest(@buckets::int[]) AS bucket`}

	// unparkFirsts does not look for a later row that has the turn. If there is
	// one, the next claim parks the first again.
	unparkFirsts = unparking(`
		UPDATE messenger_messages SET parked = false
		WHERE id = ANY(ARRAY(SELECT (` + firstOfKey + `) FROM ` + keyList + `)) AND parked`)
)

// unparking makes an update return the bounds of its rows, for [keySet.noteUnparked].
func unparking(update string) *statement {
	return &statement{
		Postgres: `WITH unparked AS (` + update + ` RETURNING available_at, id)
			SELECT seconds(min(available_at)), min(id), max(id) FROM unparked HAVING count(*) > 0`,
		SQLite: update + ` RETURNING seconds(available_at), id, id`,
	}
}

// A key is scoped to its queue.
type key struct{ queue, name string }

// A keySet is the keys that one transaction touches, and then what happened to them.
type keySet struct {
	locked [keyBuckets]bool
	keys   map[key]bool       // whose first rows may need unparking
	latest map[latestKey]bool // where rows may be outdated

	superseded   []transport.Superseded
	unparked     *position // no later than any such row
	lastUnparked int64     // the highest id
	firstEnding  int64     // the lowest id that passes a turn on
}

// lock is enough for a key whose turn is passed on by [passTurns].
func (ks *keySet) lock(name string) { ks.locked[crc32.ChecksumIEEE([]byte(name))%keyBuckets] = true }

func (ks *keySet) add(queue, name string) {
	if ks.keys == nil {
		ks.keys = map[key]bool{}
	}
	ks.keys[key{queue, name}] = true
	ks.lock(name)
}

// underKeys makes one transaction of steps that may change the keys' heads.
func (s *Store) underKeys(ks *keySet, steps ...step) []step {
	if !slices.Contains(ks.locked[:], true) {
		return steps
	}
	a := ks.addArgs(args{"token": 0})
	supersede, report := s.supersede(ks, a)
	all := slices.Concat([]step{lockKeys.With(a)}, steps, supersede)
	if len(ks.keys) > 0 {
		all = append(all, unparkFirsts.With(a).Each(ks.noteUnparked))
	}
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
	}
	for bucket, locked := range ks.locked {
		if locked {
			buckets = append(buckets, int32(bucket))
		}
	}
	a["key_queues"], a["keys"], a["buckets"] = queues, names, buckets
	return a
}

func (ks *keySet) noteUnparked(row sqldb.Row) error {
	var (
		first  position
		lastID int64
	)
	err := row.Scan(&first.at, &first.id, &lastID)
	if ks.unparked == nil || first.compare(*ks.unparked) < 0 {
		ks.unparked = &first
	}
	ks.lastUnparked = max(ks.lastUnparked, lastID)
	return err
}
