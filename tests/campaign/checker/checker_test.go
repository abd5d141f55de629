package checker_test

import (
	"bytes"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/messenger/messenger/tests/campaign/checker"
	"github.com/messenger/messenger/tests/campaign/journal"
)

// A story is a journal and tables that are written by hand, with times in seconds.
// Each message's id is its number.
type story struct {
	entries []journal.Entry
	Tables
}

type spec = journal.Spec

var (
	ordered       = spec{Class: journal.Ordered, Key: 1}
	latest        = spec{Class: journal.Latest, Key: 1}
	unique        = spec{Class: journal.Unique, Key: 1}
	transactional = spec{Class: journal.Transactional}
)

const done, failed, killed = journal.Done, journal.Failed, journal.Kind("")

func at(seconds float64) journal.Time { return journal.Time(seconds * float64(time.Second)) }

func (s *story) offer(message int, what spec, when float64, answer journal.Kind) {
	s.entries = append(s.entries, journal.Entry{Kind: journal.Offered, Message: message, Spec: what, At: at(when)})
	if answer != "" {
		s.entries = append(s.entries, journal.Entry{Kind: answer, Message: message, ID: int64(message), At: at(when + 0.01)})
	}
}

// accept offers messages from 1 up, one each second from the first.
func (s *story) accept(specs ...spec) {
	for i, what := range specs {
		s.offer(i+1, what, float64(i+1), journal.Accepted)
	}
}

// run takes the counts of failures and crashes last.
func (s *story) run(message, pid int, from, to float64, outcome journal.Kind, counts ...int) {
	counts = append(counts, 0, 0)
	e := journal.Entry{Kind: journal.Started, Message: message, ID: int64(message), PID: pid, At: at(from), Failures: counts[0], Crashes: counts[1]}
	s.entries = append(s.entries, e)
	if e.Kind, e.At = outcome, at(to); outcome != killed {
		s.entries = append(s.entries, e)
	}
}

func (s *story) fault(kind journal.Kind, pid int, from, to float64) {
	s.entries = append(s.entries, journal.Entry{Kind: kind, Fault: string(kind), Number: len(s.entries), PID: pid, At: at(from), Until: at(to)})
}

// repeat has process 1 finish a message at 10 s, and process 2 run it again at 30 s.
func (s *story) repeat(kind journal.Kind, pid int, from, to float64) {
	s.accept(spec{})
	s.run(1, 1, 9, 10, done)
	s.run(1, 2, 30, 31, done, 0, 1)
	s.fault(kind, pid, from, to)
	s.fault(journal.Killed, 9, 20, 20) // some crash, so that the count is beyond reproach
}

// takeOver has process 2 run a key's message again while process 1 still does.
func (s *story) takeOver(kind journal.Kind) {
	s.accept(ordered)
	s.run(1, 1, 9, 15, done)
	s.run(1, 2, 13, 14, done, 0, 1)
	s.fault(kind, 1, 10, 15)
}

func (s *story) failTwice() {
	s.accept(spec{Fails: 2})
	s.run(1, 1, 2, 3, failed)
	s.run(1, 1, 4, 5, failed, 1)
}

func TestStories(t *testing.T) {
	deadLetter := Row{ID: 1, Message: 1, Dead: true, Failures: 2}
	for name, test := range map[string]struct {
		want Breach
		tell func(*story)
	}{
		"handled once":           {"", func(s *story) { s.accept(spec{}); s.run(1, 1, 2, 3, done) }},
		"never run":              {Lost, func(s *story) { s.accept(spec{}) }},
		"in doubt and not there": {"", func(s *story) { s.offer(1, spec{}, 1, "") }},
		"in doubt and half done": {Lost, func(s *story) { s.offer(1, spec{Fails: 1}, 1, ""); s.run(1, 1, 2, 3, failed) }},
		"in doubt and committed": {Lost, func(s *story) { s.offer(1, spec{Tx: 7}, 1, ""); s.Commits[7] = 1 }},
		"confirmed and undone":   {Lost, func(s *story) { s.accept(spec{Tx: 7}) }},
		"rolled back and run":    {Phantom, func(s *story) { s.offer(1, spec{Tx: 7}, 1, ""); s.run(1, 1, 2, 3, done) }},
		"never dispatched":       {Phantom, func(s *story) { s.run(1, 1, 2, 3, done) }},
		"left in the table":      {Stranded, func(s *story) { s.accept(spec{}); s.Rows = []Row{{ID: 1, Message: 1}} }},
		"delay cut short":        {Early, func(s *story) { s.accept(spec{Delay: time.Second}); s.run(1, 1, 1.99, 3, done) }},
		"retried too soon":       {Early, func(s *story) { s.accept(spec{Fails: 1}); s.run(1, 1, 2, 3, failed); s.run(1, 1, 3.9, 4, done, 1) }},
		"process died by itself": {Vanished, func(s *story) { s.accept(transactional); s.Effects[1] = 1; s.run(1, 1, 2, 0, killed) }},

		"dead letter":             {"", func(s *story) { s.failTwice(); s.Rows = []Row{deadLetter} }},
		"dead letter missing":     {Lost, (*story).failTwice},
		"dead letter with new id": {UnstableID, func(s *story) { s.failTwice(); s.Rows = []Row{{ID: 2, Message: 1, Dead: true, Failures: 2}} }},
		"dead too soon":           {Miscounted, func(s *story) { s.accept(spec{Fails: 1}); s.run(1, 1, 2, 3, failed); s.Rows = []Row{deadLetter} }},
		"crash counted as failure": {Miscounted, func(s *story) {
			s.accept(spec{})
			s.run(1, 1, 2, 0, killed)
			s.fault(journal.Killed, 1, 3, 3)
			s.run(1, 2, 4, 5, done, 1, 1)
		}},
		"failure counted as crash": {Miscounted, func(s *story) { s.accept(spec{Fails: 1}); s.run(1, 1, 2, 3, failed); s.run(1, 1, 4, 5, done, 1, 1) }},

		"repeat after a kill":             {"", func(s *story) { s.repeat(journal.Killed, 1, 10.1, 10.1) }},
		"repeat after a long freeze":      {"", func(s *story) { s.repeat(journal.Frozen, 1, 10.1, 14) }},
		"repeat after a long partition":   {"", func(s *story) { s.repeat(journal.CutOff, 1, 9.5, 14) }},
		"repeat after a later kill":       {Repeated, func(s *story) { s.repeat(journal.Killed, 1, 12, 12) }},
		"repeat after another's kill":     {Repeated, func(s *story) { s.repeat(journal.Killed, 3, 10, 10) }},
		"repeat after a short freeze":     {Repeated, func(s *story) { s.repeat(journal.Frozen, 1, 10, 10.5) }},
		"repeat after an earlier freeze":  {Repeated, func(s *story) { s.repeat(journal.Frozen, 1, 2, 8) }},
		"repeat after everyone's outage":  {Repeated, func(s *story) { s.repeat(journal.Outage, 0, 9.5, 19) }},
		"repeat after a deploy":           {Repeated, func(s *story) { s.repeat(journal.Routine, 0, 9.5, 19) }},
		"repeat after an outage and kill": {"", func(s *story) { s.repeat(journal.Outage, 0, 9.5, 19); s.fault(journal.Killed, 1, 18, 18) }},

		"key overlapped":            {Overlapped, func(s *story) { s.accept(ordered, ordered); s.run(1, 1, 3, 5, done); s.run(2, 2, 4, 6, done) }},
		"overlap by one that woke":  {"", func(s *story) { s.takeOver(journal.Frozen) }},
		"overlap by one cut off":    {Overlapped, func(s *story) { s.takeOver(journal.CutOff) }},
		"key out of order":          {OutOfOrder, func(s *story) { s.accept(ordered, ordered); s.run(2, 1, 3, 4, done); s.run(1, 1, 5, 6, done) }},
		"older latest after newer":  {OutOfOrder, func(s *story) { s.accept(latest, latest); s.run(2, 1, 3, 4, done); s.run(1, 1, 5, 6, done) }},
		"latest superseded":         {"", func(s *story) { s.accept(latest, latest); s.run(2, 1, 3, 4, done) }},
		"last latest never ran":     {Lost, func(s *story) { s.accept(latest, latest); s.run(1, 1, 3, 4, done) }},
		"unique accepted twice":     {NotUnique, func(s *story) { s.accept(unique, unique); s.run(1, 1, 3, 4, done); s.run(2, 1, 5, 6, done) }},
		"unique dropped while held": {"", func(s *story) { s.accept(unique); s.offer(2, unique, 2, journal.Dropped); s.run(1, 1, 3, 4, done) }},
		"unique dropped while free": {Lost, func(s *story) { s.accept(unique); s.run(1, 1, 3, 4, done); s.offer(2, unique, 9, journal.Dropped) }},
		"retry overtaken": {OutOfOrder, func(s *story) {
			s.offer(1, ordered, 1, journal.Accepted)
			s.offer(2, ordered, 1, journal.Accepted) // at once, so either may be first
			s.run(1, 1, 2, 3, failed)
			s.run(2, 1, 3.5, 3.6, done)
			s.run(1, 1, 4, 5, done, 1)
		}},

		"one effect":     {"", func(s *story) { s.accept(transactional); s.run(1, 1, 2, 3, done); s.Effects[1] = 1 }},
		"effect doubled": {EffectDoubled, func(s *story) { s.accept(transactional); s.run(1, 1, 2, 3, done); s.Effects[1] = 2 }},
		"effect missing": {EffectMissing, func(s *story) { s.accept(transactional); s.run(1, 1, 2, 3, done) }},
	} {
		t.Run(name, func(t *testing.T) {
			report := judge(t, test.tell)
			want := slices.DeleteFunc([]Breach{test.want}, func(b Breach) bool { return b == "" })
			if !slices.Equal(slices.Collect(maps.Keys(report.Breaches)), want) {
				t.Errorf("want %q, got:\n%s", want, report)
			}
		})
	}
}

func TestTheReportSaysHowOftenALimitWasUsed(t *testing.T) {
	report := judge(t, func(s *story) { s.takeOver(journal.Frozen) })
	if report.LateWakers != 1 || report.Repeats["frozen"] != 1 || report.Faults["frozen"] != 1 || report.Runs != 2 {
		t.Errorf("got:\n%s", report)
	}
}

func judge(t *testing.T, tell func(*story)) *Report {
	t.Helper()
	s := &story{Tables: Tables{Effects: map[int]int{}, Commits: map[int]int{}}}
	tell(s)
	var written bytes.Buffer
	if err := journal.Write(&written, s.entries...); err != nil {
		t.Fatal(err)
	}
	report, err := Check(Rules{Lease: 2 * time.Second, MaxRetries: 1, RetryDelay: time.Second}, &written, s.Tables)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestTheCheckerImportsNothingOfTheProduct(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	const campaign = "github.com/messenger/messenger/tests/campaign/"
	if got := strings.Fields(string(out)); err != nil || !slices.Equal(got, []string{campaign + "journal", campaign + "checker"}) {
		t.Errorf("beyond the standard library it depends on %v: %v", got, err)
	}
}
