package checker

import (
	"slices"

	"github.com/messenger/messenger/tests/campaign/journal"
)

// checkFate sees that a message ended as it had to: handled, dead, or never stored.
func (c *check) checkFate(m *message) {
	c.report.countMessage(m, c.rolledBack(m))
	switch {
	case m.offered == 0:
		c.violate(Phantom, "nobody dispatched it", m)
	case m.seen() && m.answer == journal.Dropped:
		c.violate(Phantom, "it exists, though its caller was told that it was dropped", m)
	case c.rolledBack(m) && m.answer == journal.Accepted:
		c.violate(Lost, "its transaction was confirmed, and is gone", m)
	case c.rolledBack(m) && m.seen():
		c.violate(Phantom, "it exists, though its transaction did not commit", m)
	case !c.stored(m):
	case slices.ContainsFunc(m.rows, func(row Row) bool { return !row.Dead }):
		c.violate(Stranded, "it is still waiting", m)
	case len(m.rows) > 0:
		c.checkDeadLetter(m)
	case !m.handled() && m.Class != journal.Latest: // its key accounts for that one
		c.violate(Lost, "it is neither handled nor a dead letter", m)
	}
	c.checkEffects(m)
}

func (m *message) seen() bool { return len(m.runs)+len(m.rows) > 0 }

func (c *check) rolledBack(m *message) bool { return m.Tx != 0 && c.Commits[m.Tx] == 0 }

// stored is false for a message in doubt that left no trace.
func (c *check) stored(m *message) bool {
	committed := c.Commits[m.Tx] > 0 && m.Class != journal.Unique // which may have been dropped
	return m.answer == journal.Accepted || m.seen() || committed
}

// handled counts a transactional run whose commit got no answer. Its effect says the rest.
func (m *message) handled() bool {
	return slices.ContainsFunc(m.runs, func(r *run) bool {
		unanswered := m.Class == journal.Transactional && r.failures >= m.Fails && (r.outcome == journal.Aborted || r.outcome == "")
		return r.outcome == journal.Done || unanswered
	})
}

func (c *check) checkDeadLetter(m *message) {
	c.report.DeadLetters++
	switch row := m.rows[0]; {
	case len(m.rows) > 1:
		c.violate(UnstableID, "it has several dead letters", m)
	case m.Fails <= c.MaxRetries:
		c.violate(Miscounted, "it is a dead letter, though it had retries left", m)
	case row.Failures != c.MaxRetries+1 || len(m.runs) == 0 || m.lastRun().failures != c.MaxRetries:
		c.violate(Miscounted, "it is a dead letter, but not after its last retry", m)
	case row.Crashes < m.lastRun().crashes:
		c.violate(Miscounted, "its dead letter has forgotten a crash", m)
	}
}

func (m *message) lastRun() *run { return m.runs[len(m.runs)-1] }

func (c *check) checkEffects(m *message) {
	want := 0
	if m.Class == journal.Transactional && c.stored(m) && m.Fails <= c.MaxRetries {
		want = 1
	}
	c.report.Effects += c.Effects[m.number]
	switch got := c.Effects[m.number]; {
	case got > want:
		c.violate(EffectDoubled, "it has more effects than successes were due", m)
	case got < want:
		c.violate(EffectMissing, "its effect is not there", m)
	}
}
