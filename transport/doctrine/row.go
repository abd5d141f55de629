package doctrine

import (
	"context"
	"strconv"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
	"github.com/messenger/messenger/transport/serializer"
)

const rowColumns = `id, body, headers, CAST(created_at AS text), CAST(available_at AS text), queue_name`

// A row is the table's columns as they were read.
type row struct {
	id                            int64
	body                          []byte
	headers                       string
	createdAt, availableAt, queue string
}

// readRows runs a statement that selects [rowColumns].
func (s *Store) readRows(ctx context.Context, step sqldb.Step) (map[int64]*row, error) {
	rows := map[int64]*row{}
	return rows, s.db.Reserved().Read(ctx, step.Each(func(result sqldb.Row) error {
		r := new(row)
		err := result.Scan(&r.id, &r.body, &r.headers, &r.createdAt, &r.availableAt, &r.queue)
		rows[r.id] = r
		return err
	}))
}

func (s *Store) delivery(r *row) *transport.Delivery {
	text := unmark(r.headers)
	headers, err := transport.DecodeHeaders(text)
	d := serializer.Decode(serializer.Encoded{Body: r.body, Headers: headers})
	if err != nil {
		d.Headers[strangeHeaders] = text
		serializer.SetDefect(d, err)
	}
	d.ID, d.CreatedAt, d.DueAt = strconv.FormatInt(r.id, 10), s.parseTime(r.createdAt), s.parseTime(r.availableAt)
	return d
}

// headersWith returns the headers column of a delivery that has a new record.
func headersWith(d *transport.Delivery, record transport.Record) string {
	return transport.EncodeHeaders(serializer.Reencode(d, record).Headers)
}
