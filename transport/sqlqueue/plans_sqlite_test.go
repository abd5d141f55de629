package sqlqueue

import (
	"log/slog"
	"regexp"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// Fault 26, and 34: on SQLite too, whatever its statistics say, each statement
// finds its rows by id, by key or from the front of a queue.
func TestSQLitePlansUseTheRightIndex(t *testing.T) {
	t.Parallel()
	const (
		byID    = `INTEGER PRIMARY KEY \((rowid=\?|rowid>\? AND rowid<\?)\)`
		byKey   = byID + `|_key \((queue_name|origin)=\? AND message_key=\?`
		byFront = byKey + `|_due \(queue_name=\?`
	)
	statements := map[string]struct {
		*statement
		allowed string
	}{
		"peekQueues": {peekQueues, byFront}, "claimDue": {claimDue, byFront}, "claimWithinLimits": {claimWithinLimits, byFront},
		"queueIsBusy": {queueIsBusy, byFront}, "findHeld": {findHeld, byFront}, "parkAhead": {parkAhead, byFront},

		"admitHeads": {admitHeads, byKey}, "unparkFirsts": {unparkFirsts, byKey},
		"passTurns": {passTurns, byKey}, "markOvertaken": {markOvertaken, byKey},
		"removeOutdated": {removeOutdated.plain, byKey}, "copyOutdated": {removeOutdated.copyFirst, byKey},

		"fetchPicked": {fetchPicked, byID}, "parkOthers": {parkOthers, byID}, "handBack": {handBack, byID},
		"removeHeld": {removeHeld.plain, byID}, "copyHeld": {removeHeld.copyFirst, byID}, "reschedule": {reschedule, byID},
		"findDead":    {findDead, byID},
		"markHandled": {markHandled, byID}, "releaseHeld": {releaseHeld, byID}, "readCancels": {readCancels, byID},
		"takeSlots": {takeSlots, byID}, "chargeRate": {chargeRate, byID},
	}
	namesTheTable := regexp.MustCompile(`messenger_messages|^(SCAN|SEARCH) m\b`)
	fill := func(n, key string) string {
		return `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ` + n + `)
			INSERT INTO messenger_messages (queue_name, type, body, message_key) SELECT 'q', 't', '', ` + key + ` FROM n; `
	}
	for name, history := range map[string]string{
		"never analysed":      fill("50000", "nullif(i % 1000, 0)"),
		"analysed when empty": "ANALYZE; " + fill("50000", "NULL"),
		"analysed when small": fill("2", "'k'") + "ANALYZE; " + fill("50000", "i"),
		"analysed, plain":     fill("50000", "NULL") + "ANALYZE",
		"analysed, one key":   fill("50000", "'k'") + "ANALYZE",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sqliteAfter(t, history)
			for name, test := range statements {
				for _, line := range queryPlan(t, s, test.statement) {
					if namesTheTable.MatchString(line) && !regexp.MustCompile(`^SEARCH .*(`+test.allowed+`)`).MatchString(line) {
						t.Errorf("%s: %s", name, line)
					}
				}
			}
		})
	}
}

func sqliteAfter(t *testing.T, script string) *Store {
	s, err := Open(testenv.SQLite(t), Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	if err := s.run(t.Context(), (&statement{SQLite: script}).With(nil)); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Lease(transport.Worker{ID: 1}).Claim(t.Context(), transport.Claim{}); err != nil { // a worker starts
		t.Fatal(err)
	}
	return s
}

func queryPlan(t *testing.T, s *Store, of *statement) (lines []string) {
	text, a := "EXPLAIN QUERY PLAN "+of.SQL+of.SQLite, args{}
	for _, name := range regexp.MustCompile(`@\w+`).FindAllString(text, -1) {
		a[name[1:]] = []int64{}
	}
	err := s.run(t.Context(), (&statement{SQLite: text}).With(a).Each(func(row sqldb.Row) error {
		var line string
		err := row.Scan(new(int), new(int), new(int), &line)
		lines = append(lines, line)
		return err
	}))
	if err != nil || len(lines) == 0 {
		t.Fatalf("%s gave %q, %v", text, lines, err)
	}
	return lines
}
