package memory

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// A row is a stored message.
type row struct {
	transport.Delivery
	id          int64
	running     bool
	due, expiry mark
}

// delivery returns a copy that its receiver may change.
func (r *row) delivery() *transport.Delivery {
	d := r.Delivery
	d.Body, d.Headers, d.Handled = bytes.Clone(d.Body), maps.Clone(d.Headers), slices.Clone(d.Handled)
	return &d
}

// keyed reports whether the row stands in its key's line. A dead letter does not.
func (r *row) keyed() bool { return r.Key != "" && r.Origin == "" }

// replaces reports whether r, being the newer, makes the other pointless.
func (r *row) replaces(other *row) bool {
	return r.KeyMode == transport.Latest && other.KeyMode == transport.Latest && r.Type == other.Type
}

type queue struct {
	store *Store
	name  string

	rows       map[*row]struct{}
	claimable  timeline          // rows that wait only for their time
	lines      map[string][]*row // by key; only the first of a line may run
	running    int64
	heldUntil  time.Time
	superseded []transport.Superseded // that no worker has been told of yet
}

func (q *queue) duplicates(m *transport.Message) bool {
	return m.KeyMode == transport.Unique && slices.ContainsFunc(q.lines[m.Key], func(r *row) bool {
		return r.KeyMode == transport.Unique && r.Type == m.Type
	})
}

func (q *queue) add(r *row) {
	q.rows[r] = struct{}{}
	if r.keyed() {
		q.supersedeBy(r)
		q.lines[r.Key] = append(q.lines[r.Key], r)
	}
	q.wait(r)
}

func (q *queue) supersedeBy(newer *row) {
	if newer.KeyMode != transport.Latest {
		return
	}
	for _, older := range slices.Clone(q.lines[newer.Key]) {
		if !older.running && newer.replaces(older) {
			q.supersede(older)
		}
	}
}

func (q *queue) supersede(r *row) {
	q.remove(r)
	q.superseded = append(q.superseded, transport.Superseded{ID: r.ID, Queue: q.name, Type: r.Type, Key: r.Key})
}

// wait sets a row that nobody holds to wait for its turn, its time and its expiry.
func (q *queue) wait(r *row) {
	if r.TTL > 0 {
		q.store.expiring.add(&r.expiry, r, r.CreatedAt.Add(r.TTL))
	}
	if !r.keyed() || q.lines[r.Key][0] == r {
		q.offer(r)
	}
}

func (q *queue) offer(r *row) {
	q.claimable.add(&r.due, r, r.DueAt)
	if q.claimable[0].row == r {
		q.store.announce(q.name)
	}
}

// take returns the next due row, now running, or nil.
func (q *queue) take(now time.Time) *row {
	if !q.hasDue(now) {
		return nil
	}
	r := q.claimable[0].row
	q.stopWaiting(r)
	r.running = true
	r.Token++
	q.running++
	return r
}

func (q *queue) stopWaiting(r *row) {
	q.claimable.remove(&r.due)
	q.store.expiring.remove(&r.expiry)
}

func (q *queue) stopRunning(r *row) {
	r.running = false
	q.running--
}

// putBack makes a row that was running wait again, unless it was replaced meanwhile.
func (q *queue) putBack(r *row) {
	if r.keyed() && r.KeyMode == transport.Latest && slices.ContainsFunc(q.lines[r.Key][1:], r.replaces) {
		q.supersede(r)
		return
	}
	q.wait(r)
}

func (q *queue) remove(r *row) {
	delete(q.rows, r)
	q.stopWaiting(r)
	if !r.keyed() {
		return
	}
	switch line := q.lines[r.Key]; {
	case len(line) == 1:
		delete(q.lines, r.Key)
	case line[0] == r:
		line[0], q.lines[r.Key] = nil, line[1:]
		q.offer(line[1])
	default:
		q.lines[r.Key] = slices.DeleteFunc(line, func(other *row) bool { return other == r })
	}
}

// opensAt returns when the first claimable row can be taken, if there is one.
func (q *queue) opensAt() (time.Time, bool) {
	if len(q.claimable) == 0 {
		return time.Time{}, false
	}
	if due := q.claimable[0].at; due.After(q.heldUntil) {
		return due, true
	}
	return q.heldUntil, true
}

func (q *queue) hasDue(now time.Time) bool {
	at, waiting := q.opensAt()
	return waiting && !at.After(now)
}

func (q *queue) depth(now time.Time) transport.Depth {
	depth := transport.Depth{Queue: q.name, Running: q.running}
	for _, m := range q.claimable {
		if m.at.After(now) {
			depth.Delayed++
		} else {
			depth.Due++
			depth.Oldest = max(depth.Oldest, now.Sub(m.at))
		}
	}
	depth.Blocked = int64(len(q.rows)-len(q.claimable)) - q.running
	return depth
}
