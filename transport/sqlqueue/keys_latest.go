package sqlqueue

import (
	"maps"
	"slices"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A latestKey is the messages that replace each other.
type latestKey struct{ queue, name, kind string }

func (ks *keySet) addLatest(queue, name, kind string) {
	ks.add(queue, name)
	if ks.latest == nil {
		ks.latest = map[latestKey]bool{}
	}
	ks.latest[latestKey{queue, name, kind}] = true
}

const (
	// notRunning is true of a row whose handler cannot have started. @token is
	// that of the claim being admitted, if there is one.
	notRunning = `(turn <> ` + hasTurn + ` OR ` + letGo + ` OR token = @token)`

	latestList = `unnest(@latest_queues::text[], @latest_keys::text[], @latest_types::text[]) AS k(queue, name, kind)`
	ofThatKind = `message_key = k.name AND type = k.kind AND key_mode = 'latest'`

	// newest is a row that is still waiting for its turn, and so will start after
	// every commit that we can see. One that has the turn may have started before.
	newest = `(SELECT id FROM messenger_messages WHERE queue_name = k.queue AND origin IS NULL AND ` + ofThatKind + `
		AND turn <> ` + hasTurn + ` ORDER BY id DESC NULLS LAST LIMIT 1)`

	liveOutdated = `queue_name = k.queue AND origin IS NULL AND ` + ofThatKind + ` AND id + 0 < ` + newest
	deadOutdated = `origin = k.queue AND ` + ofThatKind + ` AND id + 0 < ` + newest
)

var (
	removeOutdated = removing(
		`WHERE id = ANY(ARRAY(
			SELECT unnest(ARRAY(SELECT id FROM messenger_messages WHERE `+liveOutdated+`)
			           || ARRAY(SELECT id FROM messenger_messages WHERE `+deadOutdated+`))
			FROM `+latestList+`)) AND `+notRunning,
		`WHERE id IN (
			SELECT id FROM `+latestList+` CROSS JOIN messenger_messages WHERE `+liveOutdated+` UNION ALL
			SELECT id FROM `+latestList+` CROSS JOIN messenger_messages WHERE `+deadOutdated+`) AND `+notRunning,
		`id, coalesce(origin, queue_name) AS queue, type, message_key`,
		// There may be many, so on PostgreSQL they are read after the commit, as picked rows are.
		`SELECT 0 WHERE set_config('messenger.superseded', (SELECT coalesce(json_agg(gone), '[]')::text FROM gone), false) IS NULL`)

	readSuperseded = &statement{Postgres: `
		SELECT * FROM json_to_recordset(current_setting('messenger.superseded')::json)
		AS gone(id bigint, queue text, type text, message_key text)`}
)

// supersede returns the steps that remove outdated rows, dead letters among
// them, and those that report them after the commit. a gains [latestList].
func (s *Store) supersede(ks *keySet, a args) (remove, report []step) {
	all := slices.Collect(maps.Keys(ks.latest))
	a["latest_queues"] = column(all, func(k *latestKey) string { return k.queue })
	a["latest_keys"] = column(all, func(k *latestKey) string { return k.name })
	a["latest_types"] = column(all, func(k *latestKey) string { return k.kind })
	if len(all) == 0 {
		return nil, nil
	}

	collect := func(row sqldb.Row) error {
		var (
			id   int64
			gone transport.Superseded
		)
		err := row.Scan(&id, &gone.Queue, &gone.Type, &gone.Key)
		gone.ID = formatID(id)
		ks.superseded = append(ks.superseded, gone)
		return err
	}
	return s.remove(removeOutdated, a, outcomeSuperseded, collect), []step{readSuperseded.With(nil).Each(collect)}
}
