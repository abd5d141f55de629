package sqlqueue

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// The columns that [scanned.targets] reads. Their usual values travel as NULL.
const (
	messageColumns = `id, queue_name, type, body, nullif(headers, '{}'), ` + keyAndTimes + `, CASE WHEN body_base64 THEN 1 END,
		nullif(` + failureCount + `, 0), nullif(` + crashCount + `, 0), nullif(CAST(lone_crashes AS bigint), 0),
		origin, nullif(handled, ''), nullif(history, '')`

	keptColumns = `id, queue_name, type, body, headers, message_key, key_mode, 0 AS has_turn, moment(created_at), moment(created_at),
		CASE WHEN body_base64 THEN 1 END, ` + failureCount + `, 0 AS crashes, 0 AS lone_crashes, '' AS origin, '' AS handled, '' AS history`

	keyAndTimes = `message_key, key_mode, CASE WHEN turn = ` + hasTurn + ` THEN 1 END, moment(created_at), moment(available_at)`

	// SQLite lets plain SQL store anything in a column of numbers, and that must not fail the other rows' read.
	failureCount, crashCount = `CAST(failures AS bigint)`, `CAST(crashes AS bigint)`
)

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
