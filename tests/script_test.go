package tests_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// TestScripts runs each file of testdata/script on both databases. A script has the
// programs app and worker, an empty database at $DATABASE, the conditions
// [postgres] and [sqlite], and the commands below. A worker that waits for its limit
// also gets a time limit, or a failing script would hang.
func TestScripts(t *testing.T) {
	t.Parallel()
	for kind, newDatabase := range map[string]func(testing.TB) string{"postgres": testenv.Database, "sqlite": testenv.SQLite} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir:       "testdata/script",
				Cmds:      map[string]func(*testscript.TestScript, bool, []string){"journal": journal, "sql": runSQL, "until": until},
				Condition: func(name string) (bool, error) { return name == kind, nil },
				Setup: func(env *testscript.Env) error {
					env.Setenv("DATABASE", newDatabase(env.T().(testing.TB)))
					env.Setenv("PATH", filepath.Dir(rig.Program(rig.App))+string(os.PathListSeparator)+env.Getenv("PATH"))
					return nil
				},
			})
		})
	}
}

// journal STEP prints, on one line, the name of each job that has taken that step.
func journal(ts *testscript.TestScript, _ bool, args []string) {
	entries, err := rig.ReadJournal(ts.MkAbs("."))
	ts.Check(err)
	var names []string
	for _, e := range entries.Of(rig.Step(args[0]), "") {
		names = append(names, e.Name)
	}
	fmt.Fprintln(ts.Stdout(), strings.Join(names, " "))
}

// sql STATEMENT runs plain SQL, and prints the one column that it may select.
func runSQL(ts *testscript.TestScript, mustFail bool, args []string) {
	db, err := rig.OpenDB(ts.Getenv("DATABASE"))
	ts.Check(err)
	defer db.Close()
	rows, err := db.Query(args[0])
	if err == nil {
		defer rows.Close()
		for rows.Next() {
			var value string
			ts.Check(rows.Scan(&value))
			fmt.Fprintln(ts.Stdout(), value)
		}
		err = rows.Err()
	}
	if (err != nil) != mustFail {
		ts.Fatalf("the error is %v", err)
	}
	if err != nil {
		fmt.Fprintln(ts.Stderr(), err)
	}
}

// until PATTERN PROGRAM ARGUMENT... runs a program again and again, until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %s", args[0])
		}
	}
}
