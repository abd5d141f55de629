package checker

import (
	"cmp"
	"slices"

	"github.com/messenger/messenger/tests/campaign/journal"
)

type key struct {
	class journal.Class
	name  int
}

func (c *check) checkKey(class journal.Class, messages []*message) {
	var runs []*run
	for _, m := range messages {
		runs = append(runs, m.runs...)
	}
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Compare(a.start, b.start) })
	for i, r := range runs {
		for _, earlier := range runs[:i] {
			c.checkPair(earlier, r)
		}
	}
	for _, m := range messages {
		switch {
		case class == journal.Latest && c.stored(m) && !m.handled() && len(m.rows) == 0:
			c.checkSuperseded(m, messages)
		case class == journal.Unique && m.answer == journal.Dropped:
			c.checkDropped(m, messages)
		case class == journal.Unique && m.answer == journal.Accepted:
			c.checkAlone(m, messages)
		}
	}
}

// checkPair judges two runs of one key, the first of which started first.
func (c *check) checkPair(first, second *run) {
	overlap := second.start < first.end
	disorder := first.message != second.message && (precedes(second.message, first.message) || interrupts(first, second.message))
	switch {
	case !overlap && !disorder:
	case c.woke(first, second.start) || c.woke(second, first.start):
		c.report.LateWakers++
	case overlap:
		c.violate(Overlapped, "two runs of one key overlap", first.message, second.message)
	default:
		c.violate(OutOfOrder, "the first was overtaken by the second", second.message, first.message)
	}
}

// precedes reports whether a was stored before b, beyond doubt. Of two dispatches
// at once, the lower id may commit later.
func precedes(a, b *message) bool {
	together := a.Tx != 0 && a.Tx == b.Tx && a.number < b.number
	return together || a.answer == journal.Accepted && a.answered < b.offered
}

// interrupts reports whether a run started after an ordered message, which runs again later, had its turn.
func interrupts(r *run, m *message) bool {
	return m.Class == journal.Ordered && m.runs[0].start < r.start
}

// woke is the one limit of keys: r's process was frozen until another had taken over.
func (c *check) woke(r *run, other journal.Time) bool {
	replaced := r != r.message.lastRun() || r.message.Class == journal.Latest
	return replaced && c.overslept(r, other)
}

// checkSuperseded looks for the newer message that ran in m's place.
func (c *check) checkSuperseded(m *message, others []*message) {
	for _, newer := range others {
		inPlace := newer.id > m.id && !precedes(newer, m) && len(newer.runs) > 0 && newer.lastRun().start > m.offered
		if inPlace && (newer.handled() || len(newer.rows) > 0) {
			c.report.Superseded++
			return
		}
	}
	c.violate(Lost, "it did not finish, and no newer one of its key did in its place", m)
}

// checkDropped looks for the message that had the key while m was offered.
func (c *check) checkDropped(m *message, others []*message) {
	for _, holder := range others {
		if holder.seen() && holder.offered < m.answered && (len(holder.runs) == 0 || c.settledBy(holder.lastRun()) > m.offered) {
			return
		}
	}
	c.violate(Lost, "it was dropped, though its key was free", m)
}

func (c *check) checkAlone(m *message, others []*message) {
	for _, holder := range others {
		if precedes(holder, m) && len(holder.runs) > 0 && holder.lastRun().end > m.answered {
			c.violate(NotUnique, "the second was accepted while the first had its key", holder, m)
		}
	}
}
