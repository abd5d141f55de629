package sqlqueue

import (
	"bytes"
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
