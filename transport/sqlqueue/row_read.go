package sqlqueue

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// messageColumns are those that [scanned.targets] reads. Their usual values travel as NULL.
const messageColumns = `id, queue_name, type, body, nullif(headers, '{}'), message_key, key_mode, CASE WHEN turn = ` + hasTurn + ` THEN 1 END,
	moment(created_at), moment(available_at), CASE WHEN body_base64 THEN 1 END,
	nullif(failures, 0), nullif(crashes, 0), nullif(lone_crashes, 0), origin, nullif(handled, ''), nullif(history, '')`

// scanned is a row as it is read.
type scanned struct {
	id                                      int64
	queue, kind, headers, key, mode, origin sqldb.Text
	handled, history                        sqldb.Text
	body                                    []byte
	createdAt, availableAt                  sqldb.Moment
	base64, hasTurn                         sqldb.Number
	failures, crashes, loneCrashes          sqldb.Number
}

func (r *scanned) targets() []any {
	return []any{
		&r.id, &r.queue, &r.kind, &r.body, &r.headers, &r.key, &r.mode, &r.hasTurn,
		&r.createdAt, &r.availableAt, &r.base64,
		&r.failures, &r.crashes, &r.loneCrashes, &r.origin, &r.handled, &r.history,
	}
}

func (r *scanned) delivery() *transport.Delivery {
	d := &transport.Delivery{
		ID: formatID(r.id), CreatedAt: sqldb.Time(float64(r.createdAt)),
		Crashes: int(r.crashes), LoneCrashes: int(r.loneCrashes),
		Message: transport.Message{
			Queue: string(r.queue), Type: string(r.kind), Body: r.body, Key: string(r.key), DueAt: sqldb.Time(float64(r.availableAt)),
			Record: transport.Record{
				Origin: string(r.origin), Failures: int(r.failures),
				Handled: decodeHandled(string(r.handled)), History: decodeHistory(string(r.history)),
			},
		},
	}
	if r.key != "" {
		d.KeyMode = cmp.Or(transport.KeyMode(r.mode), transport.Ordered)
	}
	d.Headers, d.Defect = transport.DecodeHeaders(string(r.headers))
	if !transport.IsText([]byte(r.key)) { // SQLite takes it, but no statement could name it
		d.Key, d.KeyMode, d.Defect = "", "", fmt.Errorf("the key %q is not UTF-8 text", r.key)
	}
	if r.base64 != 0 && d.Defect == nil {
		d.Body, d.Defect = base64.StdEncoding.AppendDecode(nil, r.body)
	}
	return d
}
