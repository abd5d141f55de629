package checker

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
)

// Schema makes the tables that stand for an application's own.
const Schema = `
	CREATE TABLE campaign_effects (message bigint NOT NULL);
	CREATE TABLE campaign_commits (tx bigint NOT NULL)`

// Tables are what a database holds at the end.
type Tables struct {
	Rows []Row
	// Effects counts the rows that transactional handlers wrote, by message.
	Effects map[int]int
	// Commits counts the rows that producers wrote beside their dispatches, by transaction.
	Commits map[int]int
}

// A Row is a message that is still in the table.
type Row struct {
	ID                int64
	Message           int
	Dead              bool // in the failure transport, with its origin, and held by nobody
	Failures, Crashes int
}

// ReadTables reads them with plain SQL.
func ReadTables(ctx context.Context, db *sql.DB) (Tables, error) {
	t := Tables{Effects: map[int]int{}, Commits: map[int]int{}}
	const messages = `
		SELECT id, body, queue_name = 'failed' AND origin IS NOT NULL AND token IS NULL, failures, crashes
		FROM messenger_messages`
	err := errors.Join(
		each(ctx, db, messages, func(rows *sql.Rows) error {
			var (
				row  Row
				text []byte
				body struct{ Number int }
			)
			err := errors.Join(rows.Scan(&row.ID, &text, &row.Dead, &row.Failures, &row.Crashes), json.Unmarshal(text, &body))
			row.Message = body.Number
			t.Rows = append(t.Rows, row)
			return err
		}),
		each(ctx, db, `SELECT message FROM campaign_effects`, tally(t.Effects)),
		each(ctx, db, `SELECT tx FROM campaign_commits`, tally(t.Commits)),
	)
	return t, err
}

func tally(counts map[int]int) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		var n int
		err := rows.Scan(&n)
		counts[n]++
		return err
	}
}

func each(ctx context.Context, db *sql.DB, query string, scan func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
