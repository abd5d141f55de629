// Package tests_test runs the real binary as an operator would, on both databases.
// MESSENGER_LONG=1, or -long, gives each test its full size.
package tests_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// oneTransport routes every type to "async".
const oneTransport = `
transports: {async: {}}
routing: {"*": async}
`

// quickRetries retries for ever, with no wait to speak of.
const quickRetries = `
retry_strategy: {max_retries: unlimited, delay: 10ms, multiplier: 1}
`

func wantCount(t *testing.T, s *rig.Site, step rig.Step, name string, want int) {
	t.Helper()
	if got := s.Journal().Of(step, name); len(got) != want {
		t.Errorf("%q has %s %d times, want %d: %+v", name, step, len(got), want, got[:min(len(got), 5)])
	}
}

func wantNoDeadLetter(t *testing.T, s *rig.Site) {
	t.Helper()
	if letters := s.DeadLetters(); len(letters) > 0 {
		t.Errorf("%d dead letters, the first being %+v", len(letters), letters[0])
	}
}

// runsByNumber counts how often each of n numbered jobs was done.
func runsByNumber(s *rig.Site, name string, n int) []int {
	runs := make([]int, n)
	for _, e := range s.Journal().Of(rig.Done, name) {
		runs[e.N]++
	}
	return runs
}

// wantStarts checks the names of all the jobs that have started, in order.
func wantStarts(t *testing.T, s *rig.Site, want ...string) {
	t.Helper()
	var got []string
	for _, e := range s.Journal().Of(rig.Started, "") {
		got = append(got, e.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("started %q, want %q", got, want)
	}
}

func wantText(t *testing.T, what, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%s lacks %q:\n%s", what, word, text)
		}
	}
}
