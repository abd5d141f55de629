package checker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger/tests/campaign/journal"
)

// A Breach is a way to break a promise.
type Breach string

// The breaches.
const (
	Lost          Breach = "lost"
	Stranded      Breach = "stranded"
	Phantom       Breach = "phantom"
	UnstableID    Breach = "unstable id"
	Early         Breach = "early"
	Overlapped    Breach = "key overlapped"
	OutOfOrder    Breach = "key out of order"
	NotUnique     Breach = "not unique"
	EffectDoubled Breach = "effect doubled"
	EffectMissing Breach = "effect missing"
	Miscounted    Breach = "miscounted"
	Repeated      Breach = "unexplained repeat"
	Vanished      Breach = "run vanished"
)

const examplesKept = 3

// A Report is what a campaign did, and which promises it found broken.
type Report struct {
	Breaches map[Breach]int
	examples []string

	Accepted                map[journal.Class]int
	Delayed, Failing        int // among the accepted
	Dropped, RolledBack     int
	InDoubt, InDoubtStored  int
	Runs, Retries           int
	Superseded, DeadLetters int
	Effects                 int
	Faults, Repeats         map[string]int // by kind of fault
	// LateWakers counts the pairs of a key's runs that only a frozen process excuses.
	LateWakers int
	// Exposed counts the runs that a fault would have excused, had they been repeated.
	Exposed int
}

func newReport() *Report {
	return &Report{Breaches: map[Breach]int{}, Accepted: map[journal.Class]int{}, Faults: map[string]int{}, Repeats: map[string]int{}}
}

func (r *Report) countFaults(faults []journal.Entry) {
	counted := map[int]bool{}
	for _, f := range faults {
		if !counted[f.Number] {
			counted[f.Number] = true
			r.Faults[f.Fault]++
		}
	}
}

func (r *Report) countMessage(m *message, rolledBack bool) {
	switch {
	case m.answer == journal.Accepted:
		r.Accepted[m.Class]++
		r.Delayed += min(int(m.Delay), 1)
		r.Failing += min(m.Fails, 1)
	case m.answer == journal.Dropped:
		r.Dropped++
	case rolledBack:
		r.RolledBack++
	default:
		r.InDoubt++
		r.InDoubtStored += min(len(m.runs), 1)
	}
}

// Total adds up one of a report's maps.
func Total[K comparable](counts map[K]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

func (r *Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "accepted     %d: %d plain, %d ordered, %d latest, %d unique, %d transactional; %d delayed, %d failing\n",
		Total(r.Accepted), r.Accepted[""], r.Accepted[journal.Ordered], r.Accepted[journal.Latest], r.Accepted[journal.Unique],
		r.Accepted[journal.Transactional], r.Delayed, r.Failing)
	fmt.Fprintf(&b, "not accepted %d duplicates, %d rolled back, %d in doubt (%d of them stored)\n", r.Dropped, r.RolledBack, r.InDoubt, r.InDoubtStored)
	fmt.Fprintf(&b, "runs         %d: %d retries, %d repeats; a fault would have excused a repeat of %d\n", r.Runs, r.Retries, Total(r.Repeats), r.Exposed)
	fmt.Fprintf(&b, "ends         %d superseded, %d dead letters, %d transactional effects\n", r.Superseded, r.DeadLetters, r.Effects)
	fmt.Fprintf(&b, "limits       %d pairs of a key's runs met because a frozen process woke after its lease\n", r.LateWakers)
	fmt.Fprintf(&b, "faults       %d\n", Total(r.Faults))
	for _, name := range slices.Sorted(maps.Keys(r.Faults)) {
		fmt.Fprintf(&b, "  %-20s %4d, explaining %d repeats\n", name, r.Faults[name], r.Repeats[name])
	}
	fmt.Fprintf(&b, "breaches     %d\n", Total(r.Breaches))
	for _, breach := range slices.Sorted(maps.Keys(r.Breaches)) {
		fmt.Fprintf(&b, "  %-20s %4d\n", breach, r.Breaches[breach])
	}
	return b.String() + strings.Join(r.examples, "")
}

func (c *check) violate(breach Breach, why string, messages ...*message) {
	if c.report.Breaches[breach]++; c.report.Breaches[breach] > examplesKept {
		return
	}
	example := fmt.Sprintf("\n%s: %s\n", breach, why)
	for _, m := range messages {
		example += c.story(m)
	}
	c.report.examples = append(c.report.examples, example)
}

// story tells a message's life, with the faults that came near its runs.
func (c *check) story(m *message) string {
	var b strings.Builder
	fmt.Fprintf(&b, "  message %d, id %d, %+v: offered %s, %s %s, rows %+v\n",
		m.number, m.id, m.Spec, clock(m.offered), cmp.Or(m.answer, "unanswered"), clock(m.answered), m.rows)
	for _, r := range m.runs {
		fmt.Fprintf(&b, "    %s to %s in %d on %s, after %d failures and %d crashes: %s %s\n",
			clock(r.start), clock(r.end), r.pid, r.host, r.failures, r.crashes, cmp.Or(r.outcome, "no end"), r.err)
		for _, f := range c.faults {
			if touches(f, r.process) && f.At < r.end+3*c.Lease && f.Until > r.start-c.Lease {
				fmt.Fprintf(&b, "      %s to %s %s: %s\n", clock(f.At), clock(f.Until), f.Fault, f.Kind)
			}
		}
	}
	return b.String()
}

func clock(t journal.Time) string { return time.Unix(0, int64(t)).Format("15:04:05.000") }
