package sqlqueue

import (
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// The most that one INSERT takes, unless a single row is larger.
const (
	insertRows  = 2000
	insertBytes = 8 << 20
)

const (
	insertInto = `
		INSERT INTO messenger_messages (queue_name, type, body, headers, message_key, key_mode, available_at, expires_at, ttl`
	insertValues = `)
		SELECT queue_name, type, body, headers, nullif(message_key, ''), nullif(key_mode, ''),
		       greatest(after(now(), delay), to_timestamp(due_at)), after(now(), nullif(ttl, 0)), nullif(ttl, 0)`
	fromOneRow = `
		FROM (SELECT @queue::text AS queue_name, @type::text AS type, @body::text AS body, @headers::text AS headers,
		             @key::text AS message_key, @mode::text AS key_mode,
		             @delay::float8 AS delay, @due_at::float8 AS due_at, @ttl::float8 AS ttl) AS m`
	// unlessDuplicate returns no row if a unique key is taken.
	unlessDuplicate = `
		WHERE true ON CONFLICT (queue_name, message_key, type) WHERE key_mode = 'unique' AND origin IS NULL DO NOTHING
		RETURNING id`
)

var (
	// Most messages are simple: they have no key, delay or TTL. Those columns' defaults cost less than their values.
	// On SQLite the default of available_at is later than now(), and would put them behind rows that follow.
	insertOneSimple = &statement{SQL: `
		INSERT INTO messenger_messages (queue_name, type, body, headers, available_at)
		VALUES (@queue::text, @type::text, @body::text, @headers::text, now())
		RETURNING id`}

	insertManySimple = &statement{SQL: `
		INSERT INTO messenger_messages (queue_name, type, body, headers, available_at)
		SELECT *, now() FROM unnest(@queue::text[], @type::text[], @body::text[], @headers::text[]) AS m(queue_name, type, body, headers)
		RETURNING id`}

	insertOne = &statement{SQL: insertInto + insertValues + fromOneRow + `
		RETURNING id`}

	insertMany = &statement{SQL: insertInto + insertValues + `
		FROM unnest(@queue::text[], @type::text[], @body::text[], @headers::text[], @key::text[], @mode::text[],
		            @delay::float8[], @due_at::float8[], @ttl::float8[])
		     AS m(queue_name, type, body, headers, message_key, key_mode, delay, due_at, ttl)
		RETURNING id`}

	insertUnique = &statement{SQL: insertInto + insertValues + fromOneRow + unlessDuplicate}

	// insertMoved keeps the past of a message from another store.
	insertMoved = &statement{SQL: insertInto + `, body_base64, origin, failures, handled, history, last_error` +
		insertValues + `, @base64::bool, nullif(@origin::text, ''), @failures::bigint, @handled::text, @history::text, @error::text` +
		fromOneRow + unlessDuplicate}
)

// An insertion is the steps that store some rows in order, and then their ids.
type insertion struct {
	steps  []step
	chunks []*chunk
}

type chunk struct {
	size int
	ids  []int64
}

// newInsertion uses one statement for many rows if the connection can take arrays.
func newInsertion(rows []row, arrays bool) *insertion {
	in := new(insertion)
	for len(rows) > 0 {
		c := &chunk{size: 1}
		if arrays {
			c.size = fitTogether(rows)
		}
		in.chunks = append(in.chunks, c)
		in.steps = append(in.steps, insertStep(rows[:c.size]).Each(sqldb.Collect(&c.ids)))
		rows = rows[c.size:]
	}
	return in
}

func (in *insertion) receipts() (receipts []transport.Receipt) {
	for _, c := range in.chunks {
		if len(c.ids) == 0 {
			receipts = append(receipts, transport.Receipt{Duplicate: true})
		}
		slices.Sort(c.ids) // ids are given in order, but need not be returned so
		receipts = slices.Grow(receipts, len(c.ids))
		for _, id := range c.ids {
			receipts = append(receipts, transport.Receipt{ID: formatID(id)})
		}
	}
	return receipts
}

// shares reports whether a row can be in one statement with others.
func (r *row) shares() bool { return r.record == nil && r.mode != string(transport.Unique) }

// fitTogether returns how many of the first rows one statement takes: at least one.
func fitTogether(rows []row) int {
	size := 0
	for i := range rows {
		size += len(rows[i].body) + len(rows[i].headers)
		if i == insertRows || size > insertBytes || !rows[i].shares() {
			return max(i, 1)
		}
	}
	return len(rows)
}

func (r *row) simple() bool { return r.key == "" && r.delay == 0 && r.dueAt == 0 && r.ttl == 0 }

func insertStep(rows []row) step {
	if len(rows) == 1 {
		return rows[0].insertStep()
	}
	a := args{
		"queue":   column(rows, func(r *row) string { return r.queue }),
		"type":    column(rows, func(r *row) string { return r.kind }),
		"body":    column(rows, func(r *row) string { return r.body }),
		"headers": column(rows, func(r *row) string { return r.headers }),
	}
	if !slices.ContainsFunc(rows, func(r row) bool { return !r.simple() }) {
		return insertManySimple.With(a)
	}
	a["key"] = column(rows, func(r *row) string { return r.key })
	a["mode"] = column(rows, func(r *row) string { return r.mode })
	a["delay"] = column(rows, func(r *row) time.Duration { return r.delay })
	a["due_at"] = column(rows, func(r *row) float64 { return r.dueAt })
	a["ttl"] = column(rows, func(r *row) time.Duration { return r.ttl })
	return insertMany.With(a)
}

func (r *row) insertStep() step {
	a := args{"queue": r.queue, "type": r.kind, "body": r.body, "headers": r.headers}
	if r.shares() && r.simple() {
		return insertOneSimple.With(a)
	}
	a["key"], a["mode"], a["delay"], a["due_at"], a["ttl"] = r.key, r.mode, r.delay, r.dueAt, r.ttl
	switch {
	case r.shares():
		return insertOne.With(a)
	case r.record == nil:
		return insertUnique.With(a)
	}
	a["base64"], a["origin"], a["failures"] = r.base64, r.record.Origin, r.record.Failures
	a["handled"] = encodeHandled(r.record.Handled, nil)
	a["history"], a["error"] = encodeHistory(r.record.History), lastError(r.record.History)
	return insertMoved.With(a)
}
