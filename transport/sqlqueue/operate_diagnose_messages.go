package sqlqueue

import (
	"context"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

var (
	// countTypes looks at both ends of a queue, as messages that have failed go to the back.
	countTypes = &statement{SQL: `
		SELECT type, count(*), count(*) FILTER (WHERE strpos(last_error, @error::text) = 1) FROM (
			SELECT * FROM (SELECT id, type, last_error FROM messenger_messages WHERE ` + inDueRows + `
			               ORDER BY available_at, id LIMIT 10000) AS front
			UNION
			SELECT * FROM (SELECT id, type, last_error FROM messenger_messages WHERE ` + inDueRows + `
			               ORDER BY available_at DESC, id DESC LIMIT 10000) AS back
		) AS sample GROUP BY type ORDER BY count(*) DESC, type LIMIT 1000`}

	findBlockedKeys = &statement{SQL: `
		SELECT message_key, head, count(*), seconds(now()) - seconds(min(available_at)) AS waited FROM (
			SELECT id, message_key, available_at, coalesce(min(id) FILTER (WHERE turn = ` + hasTurn + `) OVER of_key, min(id) OVER of_key) AS head
			FROM messenger_messages WHERE ` + inKeyRows + ` WINDOW of_key AS (PARTITION BY message_key)
		) AS keyed WHERE id <> head GROUP BY message_key, head
		HAVING min(available_at) <= after(now(), -@least::float8) ORDER BY waited DESC, message_key LIMIT @max`}
)

// A TypeCount is some messages of one type, and how many of them last failed with a given error.
type TypeCount struct {
	Type          string
	Count, Failed int64
}

// SampleTypes counts a queue's first and last 10,000 messages by type. Failed
// counts those whose latest error starts with failure.
func (s *Store) SampleTypes(ctx context.Context, queue, failure string) (types []TypeCount, err error) {
	err = s.read(ctx, countTypes.With(args{"queue": queue, "error": failure}).Each(func(row sqldb.Row) error {
		var t TypeCount
		err := row.Scan(&t.Type, &t.Count, &t.Failed)
		types = append(types, t)
		return err
	}))
	return types, err
}

// A BlockedKey is a key with messages that wait for its first.
type BlockedKey struct {
	Key           string
	Head, Blocked int64
	Waited        time.Duration // since the earliest of them was due
}

// BlockedKeys returns the keys of a queue that have been blocked for at least some time, the longest first.
func (s *Store) BlockedKeys(ctx context.Context, queue string, least time.Duration, most int) (keys []BlockedKey, err error) {
	err = s.read(ctx, findBlockedKeys.With(args{"queue": queue, "least": least, "max": most}).Each(func(row sqldb.Row) error {
		var (
			k      BlockedKey
			waited float64
		)
		err := row.Scan(&k.Key, &k.Head, &k.Blocked, &waited)
		k.Waited = sqldb.Duration(waited)
		keys = append(keys, k)
		return err
	}))
	return keys, err
}
