package checker

import (
	"cmp"
	"slices"
	"time"

	"github.com/messenger/messenger/tests/campaign/journal"
)

const (
	// recovery is how long a process may take to find the database again after a fault.
	recovery = 500 * time.Millisecond
	// settling is how long an undisturbed process may take to settle a run that has returned.
	settling = time.Second
)

// A timeline says which faults touched a process, and when.
type timeline struct {
	// A worker renews five times a lease and gives up its keys well before the
	// end. So it doubts its lease, and then loses it, only after this much silence.
	doubt, loss time.Duration

	faults    []journal.Entry
	stretches map[process][]stretch
	kills     map[int][]journal.Entry
}

func newTimeline(lease time.Duration) timeline {
	return timeline{doubt: lease * 4 / 10, loss: lease * 7 / 10, stretches: map[process][]stretch{}}
}

// A stretch is a time in which one fault or another kept a process from the database.
type stretch struct {
	from, to journal.Time
	faults   []journal.Entry
}

func touches(f journal.Entry, p process) bool {
	return f.Kind != journal.Routine && (f.PID == p.pid || f.PID == 0 && (f.Host == "" || f.Host == p.host))
}

func (t *timeline) stretchesOf(p process) []stretch {
	all, known := t.stretches[p]
	if known {
		return all
	}
	for _, f := range slices.SortedFunc(slices.Values(t.faults), func(a, b journal.Entry) int { return cmp.Compare(a.At, b.At) }) {
		if f.Kind == journal.Killed || !touches(f, p) {
			continue
		}
		if len(all) == 0 || all[len(all)-1].to < f.At {
			all = append(all, stretch{from: f.At})
		}
		last := &all[len(all)-1]
		last.to, last.faults = max(last.to, f.Until+recovery), append(last.faults, f)
	}
	t.stretches[p] = all
	return all
}

// settledBy is when a run's outcome must have reached the database, if its process lived.
func (t *timeline) settledBy(r *run) journal.Time {
	by := r.end + settling
	for _, s := range t.stretchesOf(r.process) {
		if s.from <= by && s.to >= r.end {
			by = s.to + settling
		}
	}
	return by
}

// killOf returns the first kill of a run's process since its start, or nil.
func (t *timeline) killOf(r *run) *journal.Entry {
	if t.kills == nil {
		t.kills = map[int][]journal.Entry{}
		for _, f := range t.faults {
			if f.Kind == journal.Killed {
				t.kills[f.PID] = append(t.kills[f.PID], f)
			}
		}
	}
	for i, kill := range t.kills[r.pid] {
		if kill.Until+recovery >= r.start { // a signal takes a moment to reach every thread
			return &t.kills[r.pid][i]
		}
	}
	return nil
}

// killedHolding returns the kill that came before a run was settled and before by, or nil.
func (t *timeline) killedHolding(r *run, by journal.Time) *journal.Entry {
	if kill := t.killOf(r); kill != nil && kill.At <= min(t.settledBy(r), by) {
		return kill
	}
	return nil
}

// silenced returns the longest fault of these kinds, in a stretch that touches a run
// from its start to until, and that had lasted for least by then. Or it returns nil.
func (t *timeline) silenced(r *run, until, by journal.Time, least time.Duration, kinds ...journal.Kind) (longest *journal.Entry) {
	for _, s := range t.stretchesOf(r.process) {
		if s.from > until || s.to < r.start || min(s.to, by)-s.from < least {
			continue
		}
		for i, f := range s.faults {
			near := f.At <= by && f.Until+recovery >= r.start-t.loss
			if near && slices.Contains(kinds, f.Kind) && (longest == nil || f.Until-f.At > longest.Until-longest.At) {
				longest = &s.faults[i]
			}
		}
	}
	return longest
}

// dispossessed returns the fault by which a run's process had lost its message by then, or nil.
// An outage for everyone is no such fault: nobody may be reaped for it.
func (t *timeline) dispossessed(r *run, by journal.Time) *journal.Entry {
	return cmp.Or(t.killedHolding(r, by), t.silenced(r, t.settledBy(r), by, t.loss, journal.Frozen, journal.CutOff))
}

// overslept reports whether a run's process was frozen, and could have lost its lease by then.
func (t *timeline) overslept(r *run, by journal.Time) bool {
	return t.silenced(r, r.end, by, t.loss, journal.Frozen) != nil
}

// crashesPossible counts the faults between two times that can have cost any process its messages.
func (t *timeline) crashesPossible(from, to journal.Time) (n int) {
	for _, f := range t.faults {
		switch {
		case f.At > to || f.Until+t.loss < from:
		case f.Kind == journal.Killed, f.Kind == journal.Frozen, f.Kind == journal.CutOff:
			n++
		}
	}
	return n
}
