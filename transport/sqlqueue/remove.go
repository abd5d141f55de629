package sqlqueue

import "github.com/messenger/messenger/transport/internal/sqldb"

// Why a message left, as messenger_handled records it.
const (
	outcomeHandled    = "handled"
	outcomeSuperseded = "superseded"
	outcomeCancelled  = "cancelled"
)

// A removal deletes the rows that meet a condition. It is the only way that a
// message leaves the table.
type removal struct {
	plain *statement
	// With keep_handled, PostgreSQL copies and deletes in one statement, so that
	// both see the same rows. SQLite has one writer, and copies first.
	copyFirst, keeping *statement
}

// removing makes a removal of the rows that each dialect's clauses choose, which
// returns columns of each. On PostgreSQL, report may give another SELECT from
// those rows, which are named gone.
func removing(postgresClauses, sqliteClauses, columns, report string) removal {
	const keep = `
		INSERT INTO messenger_handled (id, created_at, finished_at, failures, body_base64, outcome,
		                               queue_name, type, message_key, key_mode, headers, body)
		SELECT id, created_at, now(), failures, body_base64, @outcome::text,
		       coalesce(origin, queue_name), type, message_key, key_mode, headers, body`
	const ifKept = `coalesce(origin, queue_name) = ANY(@kept) ON CONFLICT DO NOTHING`

	postgres := `DELETE FROM messenger_messages ` + postgresClauses
	sqlite := `DELETE FROM messenger_messages ` + sqliteClauses + ` RETURNING ` + columns
	plain := postgres + ` RETURNING ` + columns
	if report == "" {
		report = `SELECT * FROM gone`
	} else {
		plain = `WITH gone AS (` + plain + `) ` + report
	}
	return removal{
		plain:     &statement{Postgres: plain, SQLite: sqlite},
		copyFirst: &statement{SQLite: keep + ` FROM messenger_messages ` + sqliteClauses + ` AND ` + ifKept},
		keeping: &statement{
			Postgres: `WITH whole AS (` + postgres + ` RETURNING *), kept AS (` + keep + ` FROM whole WHERE ` + ifKept + `),
				gone AS (SELECT ` + columns + ` FROM whole) ` + report,
			SQLite: sqlite,
		},
	}
}

// remove returns the steps of a removal. a gains the arguments that they need.
func (s *Store) remove(r removal, a args, outcome string, each func(sqldb.Row) error) []step {
	if len(s.kept) == 0 {
		return []step{r.plain.With(a).Each(each)}
	}
	a["kept"], a["outcome"] = s.kept, outcome
	return []step{r.copyFirst.With(a), r.keeping.With(a).Each(each)}
}
