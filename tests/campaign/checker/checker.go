// Package checker compares a campaign's journal and final tables with the
// promises in docs/guarantees.md. It shares no code with the product, so that no
// mistake can be made by both.
package checker

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/messenger/messenger/tests/campaign/journal"
)

// Rules are the settings that the product was given.
type Rules struct {
	Lease      time.Duration
	MaxRetries int
	RetryDelay time.Duration
}

// A message is all that is known of one.
type message struct {
	journal.Spec
	number   int
	id       int64 // the first that was seen
	offered  journal.Time
	answer   journal.Kind // Accepted, Dropped or none
	answered journal.Time
	runs     []*run // in the order of delivery
	rows     []Row
}

// A run is one call of a handler.
type run struct {
	process
	message           *message
	start, end        journal.Time
	outcome           journal.Kind // none if it never returned
	err               string
	failures, crashes int
}

type process struct {
	pid  int
	host string
}

type check struct {
	Rules
	Tables
	timeline
	messages map[int]*message
	owners   map[int64]*message // by id
	report   *Report
}

// Check reads a journal to its end. The tables must be those of the drained system.
func Check(rules Rules, entries io.Reader, tables Tables) (*Report, error) {
	c := &check{
		Rules: rules, Tables: tables, timeline: newTimeline(rules.Lease),
		messages: map[int]*message{}, owners: map[int64]*message{}, report: newReport(),
	}
	if err := journal.Read(entries, c.note); err != nil {
		return nil, err
	}
	c.noteRows()
	c.report.countFaults(c.faults)

	keys := map[key][]*message{}
	for _, number := range slices.Sorted(maps.Keys(c.messages)) {
		m := c.messages[number]
		c.completeRuns(m)
		c.checkFate(m)
		c.checkRuns(m)
		if m.Key != 0 {
			keys[key{m.Class, m.Key}] = append(keys[key{m.Class, m.Key}], m)
		}
	}
	for k, messages := range keys {
		c.checkKey(k.class, messages)
	}
	return c.report, nil
}

func (c *check) note(e journal.Entry) {
	if e.Fault != "" {
		c.faults = append(c.faults, e)
		return
	}
	m := c.message(e.Message)
	switch e.Kind {
	case journal.Offered:
		m.Spec, m.offered = e.Spec, e.At
	case journal.Accepted, journal.Dropped:
		m.answer, m.answered = e.Kind, e.At
	case journal.Started:
		m.runs = append(m.runs, &run{process: process{e.PID, e.Host}, message: m, start: e.At, failures: e.Failures, crashes: e.Crashes})
	default:
		// A process that has woken may get a message again while it still runs the old delivery.
		for _, r := range m.runs {
			if r.pid == e.PID && r.outcome == "" && r.failures == e.Failures && r.crashes == e.Crashes {
				r.end, r.outcome, r.err = e.At, e.Kind, e.Error
				break
			}
		}
	}
	c.noteID(m, e.ID)
}

func (c *check) noteRows() {
	for _, row := range c.Rows {
		m := c.message(row.Message)
		m.rows = append(m.rows, row)
		c.noteID(m, row.ID)
	}
}

func (c *check) message(number int) *message {
	if c.messages[number] == nil {
		c.messages[number] = &message{number: number}
	}
	return c.messages[number]
}

func (c *check) noteID(m *message, id int64) {
	switch {
	case id == 0 || id == m.id:
	case m.id != 0:
		c.violate(UnstableID, "it came back under another id", m)
	case c.owners[id] != nil:
		m.id = id
		c.violate(UnstableID, "two messages have one id", m, c.owners[id])
	default:
		m.id, c.owners[id] = id, m
	}
}

// completeRuns ends the runs that a kill ended, and sorts all by delivery: a
// frozen process may start its own long after the next.
func (c *check) completeRuns(m *message) {
	for _, r := range m.runs {
		if r.outcome != "" {
			continue
		}
		r.end = r.start
		if kill := c.killOf(r); kill != nil {
			r.end = max(r.start, kill.At)
		} else {
			c.violate(Vanished, "a run never returned, and nothing killed its process", m)
		}
	}
	slices.SortStableFunc(m.runs, func(a, b *run) int { return cmp.Compare(a.failures+a.crashes, b.failures+b.crashes) })
}
