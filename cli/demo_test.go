package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestMain makes the test binary the worker binary when the demo starts it as a barista, and for `lock`.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "demo" || os.Args[1] == "lock") {
		Main(nil)
	}
	os.Exit(m.Run())
}

func TestTheDemoTellsTheWholeStoryAndCleansUp(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	got := new(project).run(t, "demo", "")
	story := regexp.MustCompile("(?s)" + strings.Join([]string{
		"dispatched +chore", "handled +latte", "handled +chore: wipe", "handled +cappuccino",
		"failed +mocha", "handled +mocha", "dead letter +decaf", "goes home", "starts work", "handled +macchiato",
	}, ".*"))
	if got.status != 0 || got.stderr != "" || !story.MatchString(got.stdout) {
		t.Errorf("status %d\n%s%s", got.status, got.stdout, got.stderr)
	}
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}
}
