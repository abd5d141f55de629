package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const journalFile = "journal.jsonl"

// A Step is a moment in a handler's run.
type Step string

// A run has Started, and then Done or Failed unless its process dies. Interrupted
// says that its context has ended.
const (
	Started     Step = "started"
	Interrupted Step = "interrupted"
	Done        Step = "done"
	Failed      Step = "failed"
)

// An Entry is one line of the journal that all of a site's handlers append to.
type Entry struct {
	Step    Step
	Name    string
	N       int
	ID      string
	Attempt int
	PID     int
	At      time.Time
	// Binary is the file that the process was started from, with no symlink in its path.
	Binary string
}

// Entries are in the order in which they were written, across processes.
type Entries []Entry

// Of returns the entries of one step. An empty name is any name.
func (all Entries) Of(step Step, name string) (found Entries) {
	for _, e := range all {
		if e.Step == step && (name == "" || e.Name == name) {
			found = append(found, e)
		}
	}
	return found
}

// Journal returns what the site's handlers have done so far.
func (s *Site) Journal() Entries {
	s.t.Helper()
	entries, err := s.journal.read()
	check(s.t, err)
	return entries
}

// Await waits for n entries of a step, and returns the nth. An empty name is any name.
func (s *Site) Await(step Step, name string, n int) Entry {
	s.t.Helper()
	var found Entries
	var seen int
	s.Eventually(fmt.Sprintf("%d of %q to have %s", n, name, step), func() bool {
		all := s.Journal()
		found, seen = append(found, all[seen:].Of(step, name)...), len(all)
		return len(found) >= n
	})
	return found[n-1]
}

// AwaitRuns waits until about n runs have ended. It only counts lines, and so
// keeps up with workers that [Site.Await] would fall behind.
func (s *Site) AwaitRuns(n int) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("%d runs", n), func() bool {
		fresh, err := readFrom(s.journal.path, s.counted.bytes)
		check(s.t, err)
		s.counted.bytes += int64(len(fresh))
		s.counted.lines += bytes.Count(fresh, []byte("\n"))
		return s.counted.lines >= 2*n
	})
}

// ReadJournal is [Site.Journal] for a folder that is not a site's.
func ReadJournal(dir string) (Entries, error) {
	return (&journalReader{path: filepath.Join(dir, journalFile)}).read()
}

type journalReader struct {
	path string

	mu      sync.Mutex
	offset  int64
	entries Entries
}

func (j *journalReader) read() (Entries, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fresh, err := readFrom(j.path, j.offset)
	if err != nil {
		return nil, err
	}
	fresh = fresh[:bytes.LastIndexByte(fresh, '\n')+1]
	j.offset += int64(len(fresh))
	for line := range bytes.Lines(fresh) {
		// SIGKILL can cut a write short where it crosses a page. The next entry then shares its line.
		line = line[max(0, bytes.LastIndex(line, []byte(`{"Step":`))):]
		var e Entry
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, err
		}
		j.entries = append(j.entries, e)
	}
	return j.entries[:len(j.entries):len(j.entries)], nil
}

func readFrom(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, 1<<40))
}
