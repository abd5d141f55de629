package doctrine

import (
	"strings"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

const (
	// free is Symfony's rule for a row that may be claimed.
	free = `available_at <= @clock::timestamp AND (delivered_at IS NULL OR delivered_at < @abandoned::timestamp)`

	// These read the mark: see mark.go for its layout.
	markedHolder = `substr(headers, 41, 32)`
	marked       = `substr(headers, 1, 39) = '` + markStart + `' || substr(CAST(delivered_at AS text), 1, 19)`
)

// statements are the SQL for one table.
type statements struct {
	insert, depth, newest      sqldb.Statement
	scan, read, take           sqldb.Statement
	remove, putBack            sqldb.Statement
	renew, readHeld, readMarks sqldb.Statement
}

func statementsFor(table string) *statements {
	on := strings.NewReplacer("TABLE", table).Replace

	// scan reads ids alone, so that it can afford to look far ahead.
	const scan = `
		SELECT id, CAST(available_at AS text), octet_length(body) FROM TABLE AS m
		WHERE IN_QUEUE AND ` + free + `
			AND available_at >= @after_time::timestamp AND (available_at > @after_time::timestamp OR id > @after_id)
		ORDER BY m.available_at, id LIMIT @limit`

	return &statements{
		insert: sqldb.Statement{SQL: on(`
			INSERT INTO TABLE (body, headers, queue_name, created_at, available_at)
			SELECT body, headers, queue, @clock::timestamp, due::timestamp
			FROM unnest(@bodies::text[], @headers::text[], @queues::text[], @dues::text[]) AS m(body, headers, queue, due)
			RETURNING id`)},

		depth: sqldb.Statement{SQL: on(`
			SELECT count(*) FILTER (WHERE ` + free + `),
				count(*) FILTER (WHERE available_at > @clock::timestamp),
				count(*) FILTER (WHERE available_at <= @clock::timestamp AND delivered_at >= @abandoned::timestamp),
				coalesce(CAST(min(available_at) FILTER (WHERE ` + free + `) AS text), '')
			FROM TABLE WHERE queue_name = @queue`)},

		newest: sqldb.Statement{SQL: on(`SELECT id, CAST(created_at AS text) FROM TABLE ORDER BY id DESC LIMIT 1`)},

		scan: sqldb.Statement{
			Postgres: on(strings.Replace(scan, "IN_QUEUE", `queue_name = @queue`, 1)),
			// Without the hint SQLite takes the index on queue_name alone, and sorts the whole queue.
			SQLite: on(strings.Replace(scan, "IN_QUEUE", `likelihood(queue_name = @queue, 0.9)`, 1)),
		},

		// In read and take, || and IS TRUE keep the planner to the primary key.
		read: sqldb.Statement{SQL: on(`
			SELECT ` + rowColumns + ` FROM TABLE
			WHERE id = ANY(@ids) AND queue_name || '' = @queue AND (` + free + `) IS TRUE`)},

		// take passes over a row that has changed since it was read.
		take: sqldb.Statement{SQL: on(`
			UPDATE TABLE SET delivered_at = @clock::timestamp, headers = c.marked
			FROM unnest(@ids::bigint[], @were::text[], @marked::text[]) AS c(row_id, was, marked)
			WHERE id = c.row_id AND headers = c.was AND EXISTS (
				SELECT 1 FROM TABLE AS m WHERE m.id = c.row_id AND queue_name || '' = @queue AND (` + free + `) IS TRUE
				FOR UPDATE SKIP LOCKED)
			RETURNING id`)},

		remove: sqldb.Statement{SQL: on(`
			DELETE FROM TABLE WHERE id = ANY(@ids) AND ` + markedHolder + ` = @holder AND ` + marked + `
			RETURNING id`)},

		putBack: sqldb.Statement{SQL: on(`
			UPDATE TABLE SET delivered_at = NULL, headers = c.new_headers, queue_name = c.queue, available_at = c.due::timestamp
			FROM unnest(@ids::bigint[], @holders::text[], @headers::text[], @queues::text[], @dues::text[])
				AS c(row_id, holder, new_headers, queue, due)
			WHERE id = c.row_id AND ` + markedHolder + ` = c.holder AND ` + marked + `
			RETURNING id`)},

		// renew is Symfony's keepalive. It skips rows that are being settled.
		renew: sqldb.Statement{SQL: on(`
			UPDATE TABLE SET delivered_at = @clock::text::timestamp, headers = '` + markStart + `' || @clock::text || substr(headers, 40)
			WHERE id = ANY(ARRAY(
				SELECT id FROM TABLE WHERE id = ANY(@ids) AND substr(headers, 41, 16) = @worker AND ` + marked + `
				FOR UPDATE SKIP LOCKED))`)},

		readMarks: sqldb.Statement{SQL: on(`
			SELECT id, substr(headers, 1, 72) FROM TABLE
			WHERE queue_name = ANY(@queues) AND delivered_at > '1970-01-01' AND ` + marked)},

		readHeld: sqldb.Statement{SQL: on(`
			SELECT ` + rowColumns + ` FROM TABLE
			WHERE id = ANY(@ids) AND ` + marked)},
	}
}
