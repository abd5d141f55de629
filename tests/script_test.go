package tests_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// scriptTime is how long one script may take, on a machine that is busy.
const scriptTime = 90 * time.Second

// TestScripts runs each file of testdata/script on both databases. A script has the
// programs app and worker, an empty database at $DATABASE, the conditions
// [postgres] and [sqlite], and the commands below.
func TestScripts(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("testdata/script/*.txtar") // the pattern is sound
	if len(files) == 0 {
		t.Fatal("there are no scripts")
	}
	for kind, newDatabase := range map[string]func(testing.TB) string{"postgres": testenv.Database, "sqlite": testenv.SQLite} {
		for _, file := range files {
			t.Run(kind+"/"+strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
				t.Parallel()
				runScript(t, file, scriptTime, testscript.Params{
					Cmds:      map[string]func(*testscript.TestScript, bool, []string){"journal": journal, "sql": runSQL, "until": until},
					Condition: func(name string) (bool, error) { return name == kind, nil },
					Setup: func(env *testscript.Env) error {
						env.Setenv("DATABASE", newDatabase(t))
						env.Setenv("PATH", filepath.Dir(rig.Program(rig.App))+string(os.PathListSeparator)+env.Getenv("PATH"))
						return nil
					},
				})
			})
		}
	}
}

// runScript ends a command that outlasts the script's time, and names its file and line.
func runScript(t testing.TB, file string, limit time.Duration, params testscript.Params) {
	params.Files, params.Deadline = []string{file}, time.Now().Add(limit)
	testscript.RunT(atOnce{t}, params)
}

// atOnce runs a script in the caller's test. A parallel subtest would spend its time waiting for a turn.
type atOnce struct{ testing.TB }

func (atOnce) Parallel()                                 {}
func (atOnce) Verbose() bool                             { return testing.Verbose() }
func (t atOnce) Run(_ string, script func(testscript.T)) { script(t) }

func TestAScriptThatHangsIsEndedAndNamed(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "hangs.txtar")
	if err := os.WriteFile(file, []byte("exec sleep 60\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	doomed := &doomedTest{TB: t}
	var running sync.WaitGroup
	running.Go(func() { runScript(doomed, file, time.Second, testscript.Params{}) })
	running.Wait()
	wantText(t, "the log", doomed.log.String(), "hangs.txtar:1", "timed out")
}

// A doomedTest keeps its log and its failure to itself.
type doomedTest struct {
	testing.TB
	log strings.Builder
}

func (t *doomedTest) Log(args ...any) { fmt.Fprintln(&t.log, args...) }
func (*doomedTest) FailNow()          { runtime.Goexit() }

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
