// Package journal is the record of a campaign: one JSON line for each thing that
// a producer, a handler or the campaign itself did. It knows nothing of the product.
package journal

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// A Time is the time since 1970, on the clock that all processes and the database share.
type Time = time.Duration

// Now reads that clock.
func Now() Time { return Time(time.Now().UnixNano()) }

// A Kind is what an entry reports.
type Kind string

// A message is Offered before its dispatch. With no answer after that, it may or may not exist.
const (
	Offered  Kind = "offered"
	Accepted Kind = "accepted"
	Dropped  Kind = "dropped" // as a duplicate
)

// A run has Started, and then one of the others unless its process dies.
const (
	Started     Kind = "started"
	Done        Kind = "done"
	Failed      Kind = "failed"      // as its message told it to
	Interrupted Kind = "interrupted" // its context ended
	Aborted     Kind = "aborted"     // its transaction did not begin, or is not known to have committed
)

// What a fault did from At to Until: to PID, or else to Host, or else to everyone.
const (
	Killed  Kind = "killed"
	Frozen  Kind = "frozen"
	CutOff  Kind = "cut off" // from a database that others may still reach
	Outage  Kind = "outage"  // the database was away for everyone alike, or connections had to be made anew
	Routine Kind = "routine" // nothing that a message may notice, such as a deploy
)

// A Class is the promise that a message is sent under.
type Class string

// The zero Class is a plain message.
const (
	Ordered       Class = "ordered"
	Latest        Class = "latest"
	Unique        Class = "unique"
	Transactional Class = "transactional" // its handler writes an effect in the transaction that records its run
)

// A Spec is what a message is to do.
type Spec struct {
	Class Class         `json:"class,omitzero"`
	Key   int           `json:"key,omitzero"`
	Delay time.Duration `json:"delay,omitzero"`
	// Fails is how many failures are to be counted before it succeeds.
	Fails int `json:"fails,omitzero"`
	// Tx numbers the producer's transaction, if it is dispatched in one.
	Tx int `json:"tx,omitzero"`
}

// An Entry is one line.
type Entry struct {
	Kind Kind   `json:"kind"`
	At   Time   `json:"at"`
	PID  int    `json:"pid,omitzero"`
	Host string `json:"host,omitzero"`

	// Message is the campaign's number for a message, and ID the product's.
	Message int    `json:"message,omitzero"`
	ID      int64  `json:"id,omitzero"`
	Error   string `json:"error,omitzero"`
	Spec

	// Failures and Crashes are the counts that a run was delivered with.
	Failures int `json:"failures,omitzero"`
	Crashes  int `json:"crashes,omitzero"`

	// Fault names the kind of fault. One that does several things has an entry for each, with one Number.
	Fault  string `json:"fault,omitzero"`
	Number int    `json:"number,omitzero"`
	Until  Time   `json:"until,omitzero"`
}

// atomicWrite is the most that a pipe takes in one piece, whoever else writes or dies.
const atomicWrite = 4096

// Write appends entries to a pipe that many processes share.
func Write(pipe io.Writer, entries ...Entry) error {
	var lines []byte
	for _, e := range entries {
		line, err := json.Marshal(e)
		if err != nil {
			return err
		}
		if len(lines)+len(line) >= atomicWrite {
			if _, err := pipe.Write(lines); err != nil {
				return err
			}
			lines = lines[:0]
		}
		lines = append(append(lines, line...), '\n')
	}
	_, err := pipe.Write(lines)
	return err
}

// Read passes each entry to visit, in the order of writing.
func Read(from io.Reader, visit func(Entry)) error {
	lines := bufio.NewScanner(from)
	for n := 1; lines.Scan(); n++ {
		var e Entry
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			return fmt.Errorf("line %d of the journal: %w", n, err)
		}
		visit(e)
	}
	return lines.Err()
}
