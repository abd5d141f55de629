package sqlqueue

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A row is a message as its columns take it. It shares no memory with the
// message, so its sender may leave before it is stored.
type row struct {
	queue, kind, body, headers, key, mode string
	delay, ttl                            time.Duration
	dueAt                                 float64

	base64 bool
	record *transport.Record // of a dead letter from another store
}

// rowsOf checks every message, so that none can fail an insert that it shares.
func rowsOf(messages []transport.Message) ([]row, error) {
	rows := make([]row, len(messages))
	for i := range messages {
		m := &messages[i]
		if err := m.Check(); err != nil {
			return nil, err
		}
		r := row{
			queue: m.Queue, kind: m.Type, body: string(m.Body), headers: transport.EncodeHeaders(m.Headers),
			key: m.Key, mode: string(m.KeyMode), delay: m.Delay, ttl: m.TTL,
		}
		if !m.DueAt.IsZero() { // rounded up to SQLite's milliseconds
			r.dueAt = max(0, sqldb.Seconds(m.DueAt.Add(time.Millisecond-1).Truncate(time.Millisecond)))
		}
		if m.Origin != "" || m.Failures > 0 || len(m.Handled) > 0 || len(m.History) > 0 {
			record := m.Record
			record.Origin = cleanName(record.Origin)
			r.record, r.kind, r.key = &record, cleanName(m.Type), cleanName(m.Key)
			if r.base64 = !transport.IsText(m.Body); r.base64 {
				r.body = base64.StdEncoding.EncodeToString(m.Body)
			}
		}
		rows[i] = r
	}
	return rows, nil
}

// cleanName makes a name from another store fit its column, which counts characters.
func cleanName(name string) string {
	return fmt.Sprintf("%.*s", transport.MaxName, transport.CleanText(name, math.MaxInt))
}

// messageColumns are those that [scanned.targets] reads.
const messageColumns = `id, queue_name, type, body, body_base64, headers,
	coalesce(message_key, ''), coalesce(key_mode, ''), turn = ` + hasTurn + `, coalesce(seconds(created_at), 0), seconds(available_at),
	failures, crashes, lone_crashes, coalesce(origin, ''), handled, history`

// scanned is a row as it is read.
type scanned struct {
	id                                      int64
	queue, kind, headers, key, mode, origin string
	handled, history                        string
	body                                    []byte
	base64, hasTurn                         bool
	createdAt, availableAt                  float64
	failures, crashes, loneCrashes          int64
}

func (r *scanned) targets() []any {
	return []any{
		&r.id, &r.queue, &r.kind, &r.body, &r.base64, &r.headers,
		&r.key, &r.mode, &r.hasTurn, &r.createdAt, &r.availableAt,
		&r.failures, &r.crashes, &r.loneCrashes, &r.origin, &r.handled, &r.history,
	}
}

func (r *scanned) delivery() *transport.Delivery {
	d := &transport.Delivery{
		ID: formatID(r.id), CreatedAt: sqldb.Time(r.createdAt),
		Crashes: int(r.crashes), LoneCrashes: int(r.loneCrashes),
		Message: transport.Message{
			Queue: r.queue, Type: r.kind, Body: r.body, Key: r.key, DueAt: sqldb.Time(r.availableAt),
			Record: transport.Record{
				Origin: r.origin, Failures: int(r.failures),
				Handled: decodeHandled(r.handled), History: decodeHistory(r.history),
			},
		},
	}
	if r.key != "" {
		d.KeyMode = cmp.Or(transport.KeyMode(r.mode), transport.Ordered)
	}
	d.Headers, d.Defect = transport.DecodeHeaders(r.headers)
	if !transport.IsText([]byte(r.key)) { // SQLite takes it, but no statement could name it
		d.Key, d.KeyMode, d.Defect = "", "", fmt.Errorf("the key %q is not UTF-8 text", r.key)
	}
	if r.base64 && d.Defect == nil {
		d.Body, d.Defect = base64.StdEncoding.AppendDecode(nil, r.body)
	}
	return d
}

func formatID(id int64) string { return strconv.FormatInt(id, 10) }

func idOf(d *transport.Delivery) int64 {
	id, _ := strconv.ParseInt(d.ID, 10, 64) // we wrote it
	return id
}

// encodeHandled returns the lines to append for the names that are not yet stored.
// The column only ever grows, so a settle cannot undo what a handler's
// transaction has recorded.
func encodeHandled(names, stored []string) string {
	var lines []byte
	for _, name := range names {
		if !slices.Contains(stored, name) {
			lines = append(strconv.AppendQuote(lines, name), '\n')
		}
	}
	return string(lines)
}

func decodeHandled(text string) (names []string) {
	for line := range strings.Lines(text) {
		if name, err := strconv.Unquote(strings.TrimSpace(line)); err == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// encodeHistory writes JSON Lines, to which SQL can append a crash.
func encodeHistory(history transport.History) string {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, attempt := range history {
		_ = encoder.Encode(attempt) // only a year past 9999 fails
	}
	return lines.String()
}

func decodeHistory(text string) (history transport.History) {
	for line := range strings.Lines(text) {
		var attempt transport.Attempt
		if json.Unmarshal([]byte(line), &attempt) == nil {
			history = append(history, attempt)
		}
	}
	return history
}

func lastError(history transport.History) string {
	return transport.CleanText(history.Last().Error, 1<<10)
}
