//go:build linux

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/campaign/checker"
	"github.com/messenger/messenger/tests/internal/rig"
)

func TestMain(m *testing.M) {
	playRole()
	rig.Main(m)
}

func TestThePromisesHoldThroughEveryKindOfFault(t *testing.T) {
	self, err := os.Executable()
	check(t, err)
	for _, database := range []string{postgres, sqlite} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			o := options{database: database, seed: 1, messages: 6000, faults: len(faults) - 1, program: self}
			report := mustRun(t, o)
			if len(report.Breaches) > 0 || checker.Total(report.Accepted) < o.messages {
				t.Error("want every message accepted, and no breach")
			}
			for _, f := range faultsOn(database) {
				if report.Faults[f.name] == 0 {
					t.Errorf("%s was never injected", f.name)
				}
			}
			if len(report.Accepted) < 5 || min(report.Delayed, report.Retries, report.DeadLetters, report.Superseded, report.Dropped, report.Effects) == 0 {
				t.Error("a kind of message is missing from the mix")
			}
		})
	}
}

func mustRun(t *testing.T, o options) *checker.Report {
	t.Helper()
	if o.database == postgres {
		testenv.Database(t) // skips where there is no PostgreSQL
	}
	o.dir, o.lease = t.TempDir(), defaultLease
	report, err := run(t.Context(), o)
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(o.dir, logFile))
		t.Fatalf("%v\nthe log ends:\n%s", err, log[max(0, len(log)-6000):])
	}
	t.Logf("\n%s", report)
	return report
}
