package sqlqueue

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// picking makes an update return its rows' ids as one array, and leave their
// places on the PostgreSQL connection. Those are read back within the same round
// trip, which no pooler splits.
func picking(update string) string {
	return `WITH picked AS (` + update + ` RETURNING id, ctid)
		SELECT ARRAY(SELECT id FROM picked)
		WHERE set_config('messenger.picked', ARRAY(SELECT ctid FROM picked)::text, false) IS NOT NULL`
}

// onPicked is a statement about the rows that an earlier step picked.
func onPicked(sql string) *statement {
	const byPlace = `ctid = ANY(current_setting('messenger.picked')::tid[])`
	return &statement{Postgres: strings.ReplaceAll(sql, `id = ANY(@picked)`, byPlace), SQLite: sql}
}

const selectPicked = `SELECT ` + messageColumns + ` FROM messenger_messages WHERE id = ANY(@picked) AND token = @token`

var (
	fetchPicked = onPicked(selectPicked)
	// fetchMoved finds rows that something rewrote just after the commit, as VACUUM FULL does.
	fetchMoved = &statement{SQL: selectPicked}
)

// A picker makes a step of a statement that picks rows for the claim. Later
// steps know them as @picked.
type picker func(*statement) step

// fetch runs a transaction that picks rows, and reads them after its commit, in
// the order to start them. Bodies must not travel while locks are held: a
// frozen worker would stop reading, and keep the locks past every timeout.
func (c *claim) fetch(ctx context.Context, queues []string, plan func(args, picker) (transaction, afterCommit []step)) ([]claimedRow, error) {
	var (
		picked []int64
		rows   []claimedRow
		r      scanned
	)
	a, targets := args{"worker": c.worker.ID, "token": c.token, "picked": &picked}, r.targets()
	pick := func(s *statement) step {
		if c.store.IsSQLite() {
			return s.With(a).Each(sqldb.Collect(&picked))
		}
		return s.With(a).Into(&picked)
	}
	collect := func(row sqldb.Row) error {
		err := row.Scan(targets...)
		rows = append(slices.Grow(rows, max(0, len(picked)-len(rows))), claimedRow{r.delivery(), position{r.availableAt, r.id}, r.turn == 0})
		return err
	}

	transaction, afterCommit := plan(a, pick)
	err := c.db.Run(ctx, slices.Concat(transaction, []step{sqldb.Commit, fetchPicked.With(a).Each(collect)}, afterCommit)...)
	if err == nil && len(rows) < len(picked) {
		rows = nil
		err = c.db.Read(ctx, fetchMoved.With(a).Each(collect))
	}
	sortRows(rows, queues)
	return rows, err
}

func sortRows(rows []claimedRow, queues []string) {
	slices.SortFunc(rows, func(a, b claimedRow) int {
		if a.Queue != b.Queue {
			return cmp.Compare(slices.Index(queues, a.Queue), slices.Index(queues, b.Queue))
		}
		return a.compare(b.position)
	})
}
