//go:build linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/messenger/messenger/tests/campaign/checker"
	"github.com/messenger/messenger/tests/internal/rig"
)

// A patch replaces one piece of text in a copy of a file of package sqlqueue.
type patch struct{ file, text, with string }

var sabotages = []struct {
	name    string
	patches []patch
	fault   string
	want    checker.Breach
}{
	{"fencing", []patch{
		{"settle_held.go", "ANY(@ids) AND token = @token", "ANY(@ids) AND @token::bigint > 0"},
		{"settle_held.go", "last_id AND token = @token", "last_id AND @token::bigint > 0"},
		{"settle.go", " AND token = s.claim", ""},
		{"tx.go", "err != nil || held == 1", "err != nil || held <= 1"},
	}, "freeze-worker", checker.EffectDoubled},

	// Upkeep mends stranded keys with the second statement, so it cannot hide the damage.
	{"key release", []patch{
		{"keys_pass.go", "SET parked = false,", "SET"},
		{"keys.go", "SET parked = false", "SET parked = true"},
	}, "kill-worker", checker.Stranded},

	// A dead letter becomes a delete and, a moment later, an insert. Only a kill between the two shows it.
	{"atomic dead-lettering", []patch{
		{"settle.go", "if st.Action == transport.Retry || st.Action == transport.Dead {", `
			if st.Action == transport.Dead {
				st.Action = transport.Done
			}
			if st.Action == transport.Retry {`},
		{"settle.go", "l.reveal(settlements, keys)\n", `l.reveal(settlements, keys)
			for _, st := range settlements {
				if d := st.Delivery; st.Action == transport.Dead && slices.Contains(applied, idOf(d)) {
					time.Sleep(20 * time.Millisecond)
					insert := &statement{SQL: "INSERT INTO messenger_messages (id, queue_name, origin, type, body, failures, crashes)" +
						" VALUES (@id, @queue, @origin, @type, @body, @failures, @crashes)"}
					_ = l.db.Run(ctx, insert.With(args{"id": idOf(d), "queue": st.Queue, "origin": d.Queue, "type": d.Type,
						"body": string(d.Body), "failures": st.Record.Failures, "crashes": d.Crashes}))
				}
			}
		`},
	}, "kill-worker", checker.Lost},
}

func TestTheCheckerCatchesABrokenProduct(t *testing.T) {
	rig.OnlyLong(t)
	for _, s := range sabotages {
		t.Run(s.name, func(t *testing.T) {
			o := options{database: postgres, seed: 1, messages: 40_000, faults: 40, only: []string{s.fault}, program: buildWith(t, s.patches)}
			if mustRun(t, o).Breaches[s.want] == 0 {
				t.Errorf("the checker found no breach %q", s.want)
			}
		})
	}
}

// The quick suite keeps the patches from going stale.
func TestEachSabotageStillApplies(t *testing.T) {
	for _, s := range sabotages {
		overlayOf(t, s.patches)
	}
}

func buildWith(t *testing.T, patches []patch) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "campaign")
	rig.Command(t, "", nil, "go", "build", "-overlay", overlayOf(t, patches), "-o", program, ".")
	return program
}

func overlayOf(t *testing.T, patches []patch) (path string) {
	t.Helper()
	dir, copies := t.TempDir(), map[string]string{}
	for _, p := range patches {
		original, err := filepath.Abs(filepath.Join("../../transport/sqlqueue", p.file))
		check(t, err)
		from, patched := copies[original]
		if !patched {
			from = original
		}
		source, err := os.ReadFile(from)
		check(t, err)
		if n := strings.Count(string(source), p.text); n != 1 {
			t.Fatalf("%s has %q %d times; make the patch fit it again", p.file, p.text, n)
		}
		copies[original] = filepath.Join(dir, p.file)
		check(t, os.WriteFile(copies[original], []byte(strings.Replace(string(source), p.text, p.with, 1)), 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": copies})
	check(t, err)
	path = filepath.Join(dir, "overlay.json")
	check(t, os.WriteFile(path, overlay, 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
