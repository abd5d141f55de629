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
		SELECT array_agg(id) FROM picked
		HAVING set_config('messenger.picked', coalesce(array_agg(ctid), '{}')::text, false) IS NOT NULL`
}

// onPicked is a statement about the rows that an earlier step picked.
func onPicked(sql string) *statement {
	const byPlace = `ctid = ANY(current_setting('messenger.picked')::tid[])`
	return &statement{Postgres: strings.ReplaceAll(sql, `id = ANY(@picked)`, byPlace), SQLite: sql}
}

const selectPicked = `SELECT ` + messageColumns + ` FROM messenger_messages WHERE id = ANY(@picked) AND token = @token`

var (
	fetchPicked     = onPicked(selectPicked)
	fetchPickedByID = &statement{SQL: selectPicked}
)

// A picker makes a step of a statement that picks rows for the claim. Later
// steps know them as @picked.
type picker func(*statement) step

// fetch runs a transaction that picks rows, and reads them after its commit, in
// the order to start them. Bodies must not travel while locks are held: a
// frozen worker would stop reading, and keep the locks past every timeout.
func (c *claim) fetch(ctx context.Context, queues []string, a args, plan func(args, picker) (transaction, afterCommit []step)) ([]claimedRow, error) {
	var (
		picked []int64
		rows   []claimedRow
	)
	a["picked"] = &picked
	transaction, afterCommit := plan(a, func(s *statement) step {
		if c.store.IsSQLite() {
			return s.With(a).Each(sqldb.Collect(&picked))
		}
		return s.With(a).Into(&picked)
	})
	collect := collectClaimed(&rows)
	read := fetchPicked.With(a).Each(func(row sqldb.Row) error {
		if rows == nil {
			rows = make([]claimedRow, 0, len(picked))
		}
		return collect(row)
	})
	err := c.db.Run(ctx, slices.Concat(transaction, []step{sqldb.Commit, read}, afterCommit)...)
	if err == nil && len(rows) < len(picked) { // just after the commit something took them, or rewrote them as [passTurns] may
		rows, err = c.fetchByID(ctx, picked)
	}
	sortRows(rows, queues)
	return rows, err
}

func (c *claim) fetchByID(ctx context.Context, ids []int64) (rows []claimedRow, err error) {
	err = c.db.Read(ctx, fetchPickedByID.With(args{"picked": ids, "token": c.token}).Each(collectClaimed(&rows)))
	c.lostRows = len(rows) < len(ids)
	return rows, err
}

func collectClaimed(rows *[]claimedRow) func(sqldb.Row) error {
	var r scanned
	targets := r.targets()
	return func(row sqldb.Row) error {
		err := row.Scan(targets...)
		*rows = append(*rows, r.claimed())
		return err
	}
}

func (r *scanned) claimed() claimedRow {
	return claimedRow{r.delivery(), position{float64(r.availableAt), r.id}, r.hasTurn != 0}
}

func sortRows(rows []claimedRow, queues []string) {
	slices.SortFunc(rows, func(a, b claimedRow) int {
		if a.Queue != b.Queue {
			return cmp.Compare(slices.Index(queues, a.Queue), slices.Index(queues, b.Queue))
		}
		return a.compare(b.position)
	})
}
