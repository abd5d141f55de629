package serializer

import (
	"encoding/json"

	"github.com/messenger/messenger/transport"
)

// recordHeader holds what Symfony's stamps have no room for. PHP ignores it.
const recordHeader = "X-Worker-Record"

type counts struct {
	Failures    int `json:"failures,omitempty"`
	Crashes     int `json:"crashes,omitempty"`
	LoneCrashes int `json:"lone_crashes,omitempty"`
}

type storedRecord struct {
	counts
	Origin  string            `json:"origin,omitempty"`
	Handled []string          `json:"handled,omitempty"`
	History transport.History `json:"history,omitempty"`
	// After is the latest redelivery stamp at the time of writing. Any other
	// shows that PHP has retried the message since, and knows better.
	After redelivery `json:"after,omitzero"`
}

func readRecord(d *transport.Delivery, stamped past) {
	text, ours := d.Headers[recordHeader]
	delete(d.Headers, recordHeader)
	var r storedRecord
	if !ours || json.Unmarshal([]byte(text), &r) != nil || r.After != stamped.redelivery {
		d.Record = stamped.record()
		return
	}
	d.Record = transport.Record{Origin: r.Origin, Failures: max(r.Failures, 0), Handled: r.Handled, History: r.History}
	d.Crashes, d.LoneCrashes = r.Crashes, r.LoneCrashes
}

func writeRecord(headers map[string]string, record transport.Record, c counts, stamped past) {
	c.Failures = record.Failures
	if c == (counts{}) && record.Origin == "" && len(record.Handled)+len(record.History) == 0 && stamped == (past{}) {
		return
	}
	headers[recordHeader] = marshal(storedRecord{c, record.Origin, record.Handled, record.History, stamped.redelivery})
}

// marshal is for values that always encode.
func marshal[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}
