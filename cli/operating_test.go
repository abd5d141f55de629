package cli

import (
	"database/sql"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// An operator runs commands in a folder with a config and, once migrated, a SQLite file.
type operator struct {
	*testing.T
	folder string
}

func newOperator(t *testing.T) operator {
	o := operator{t, t.TempDir()}
	config := "database: sqlite://m.db\ntransports: {async: {}}\n"
	if err := os.WriteFile(filepath.Join(o.folder, "config.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return o
}

func (o operator) runTo(stdout io.Writer, line string) (status int, stderr string) {
	var errs strings.Builder
	e := &env{stdin: strings.NewReader(""), stdout: stdout, stderr: &errs}
	return e.execute(o.Context(), append(strings.Fields(line), "-c", filepath.Join(o.folder, "config.yaml"))), errs.String()
}

// want checks a command's status and a part of what it printed, and returns its stdout.
func (o operator) want(line string, status int, words string) string {
	o.Helper()
	var stdout strings.Builder
	if got, stderr := o.runTo(&stdout, line); got != status || !strings.Contains(stdout.String()+stderr, words) {
		o.Fatalf("%s exited with %d and printed %s%s; want %d and %q", line, got, &stdout, stderr, status, words)
	}
	return stdout.String()
}

// withLetters makes the dead letters 1 and 2, of which 2 was overtaken.
func (o operator) withLetters() *sql.DB {
	o.want("migrate", 0, "")
	db, err := sql.Open("sqlite3", filepath.Join(o.folder, "m.db"))
	if err == nil {
		o.Cleanup(func() { db.Close() })
		_, err = db.Exec(`
			INSERT INTO messenger_messages (queue_name, origin, type, body, last_error, message_key, overtaken)
			VALUES ('failed', 'async', 'a', char(27) || '[2J', 'no' || char(10) || 'beans', NULL, false),
			       ('failed', 'async', 'b', '{}', 'no milk', 'k', true)`)
	}
	if err != nil {
		o.Fatal(err)
	}
	return db
}

// Fault 40: the path of the SQLite file is mistyped.
func TestOperatorsCommandsCreateNoDatabase(t *testing.T) {
	o := newOperator(t)
	for _, line := range []string{
		"stats", "workers", "stop-workers", "show", "cancel 1", "rerun 1", "pause async", "resume async",
		"failed show", "failed retry --all", "failed remove 1",
	} {
		o.want(line, 1, "there is no SQLite database")
	}
	if files, err := os.ReadDir(o.folder); err != nil || len(files) != 1 {
		t.Errorf("the folder holds %v, %v", files, err)
	}
}

func TestDeadLettersFromTheCommandLine(t *testing.T) {
	o := newOperator(t)
	o.withLetters()
	var letters []struct {
		ID          int64
		Type, Error string
	}
	if err := json.Unmarshal([]byte(o.want("failed show --format json --type a", 0, "")), &letters); err != nil || len(letters) != 1 ||
		letters[0].ID != 1 || letters[0].Error != "no\nbeans" {
		t.Fatalf("listed %+v, %v", letters, err)
	}
	o.want("failed show 1", 0, `\x1b[2J`)
	o.want("failed remove --type=", 1, "it is empty")
	o.want("failed remove --force", 1, "say which")
	o.want("failed retry 1 3", 1, "no dead letter 3")
	o.want("failed retry --all --dry-run", 0, "Would retry 1 dead letter.")
	o.want("failed retry --all", 0, "Skipped 1 dead letter (id 2)")
	o.want("failed retry 2", 1, "--out-of-order")
	o.want("show async", 0, "no beans")
	o.want("failed remove 2", 0, "Removed 1 dead letter.")
	o.want("failed show --format json", 0, "[]")
}

// A pager calls its function in place of reading.
type pager func()

func (p pager) Write(text []byte) (int, error) {
	p()
	return len(text), nil
}

// Fault 38: a listing is left open in a pager, while others write.
func TestListingInAPagerHoldsNoSnapshot(t *testing.T) {
	o := newOperator(t)
	db := o.withLetters()
	for _, line := range []string{"failed show", "failed show 1", "show failed --format json", "stats"} {
		checkpoints := 0
		status, stderr := o.runTo(pager(func() {
			var busy, frames, copied int
			_, err := db.Exec(`UPDATE messenger_messages SET failures = failures + 1`)
			if err == nil {
				err = db.QueryRow(`PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &copied)
			}
			if checkpoints++; err != nil || busy != 0 {
				t.Fatalf("%s keeps the WAL from being emptied: %v", line, err)
			}
		}), line)
		if status != 0 || checkpoints == 0 {
			t.Errorf("%s exited with %d after %d writes: %s", line, status, checkpoints, stderr)
		}
	}
}
