package docs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

func TestTheReadmesProgramIsTheHelloExample(t *testing.T) {
	t.Parallel()
	_, example, _ := strings.Cut(readFile(t, "examples/hello/main.go"), "\n")
	if program := blocksIn(t, "go", readPage(t, "README.md"))[0]; program.text != example {
		t.Errorf("README.md:%d differs from examples/hello/main.go", program.line)
	}
}

// The first block is left to the tests of go install and of the demo, in the package above.
func TestTheReadmesCommandsWork(t *testing.T) {
	t.Parallel()
	blocks := blocksIn(t, "sh", readPage(t, "README.md"))
	s := rig.New(t, "", "")
	check(t, os.Remove(s.Path("config.yaml")))
	s.Program, s.Env = "/bin/sh", []string{"PATH=" + filepath.Dir(rig.Program(rig.Stock)) + ":" + os.Getenv("PATH")}

	for i, wantLogged := range []string{"brewing", "name=Ada"} {
		lines := strings.Split(strings.TrimSpace(blocks[i+1].text), "\n")
		for _, line := range lines[:len(lines)-1] {
			if strings.HasPrefix(line, "go mod init") { // which would fetch the module
				rig.Command(t, root, nil, "go", "build", "-ldflags=-s", "-o", s.Path("hello"), "./examples/hello")
			} else {
				s.Must("-c", line)
			}
		}
		supervisor := s.Start("-c", "exec "+lines[len(lines)-1])
		supervisor.AwaitLog(wantLogged)
		supervisor.Stop()
	}
}

const anyType = `
transports: {high: {}, async: {}}
routing: {"*": async}
handlers: {"*": {exec: [cat]}}
`

// A statement for one kind of database starts with a comment that names it.
func TestEveryInsertDispatches(t *testing.T) {
	rig.Each(t, anyType, func(t *testing.T, s *rig.Site) {
		other := "-- SQLite"
		if strings.HasPrefix(s.DSN, "sqlite") {
			other = "-- PostgreSQL"
		}
		s.Must("migrate")
		want := 0
		for _, b := range blocksIn(t, "sql", allPages(t)...) {
			if strings.Contains(b.text, "INSERT INTO messenger_messages") && !strings.HasPrefix(b.text, other) {
				s.Exec(b.text)
				want++
			}
		}
		if got := s.Number("SELECT count(*) FROM messenger_messages"); got != want || got == 0 {
			t.Fatalf("%d statements made %d messages", want, got)
		}
		s.Must("consume", "--all", "--stop-when-empty")
		const delayed = 1
		if left := s.Number("SELECT count(*) FROM messenger_messages"); left != delayed {
			t.Errorf("%d messages are left, want only the delayed one", left)
		}
	})
}

func TestEveryFileOfMessagesIsDispatched(t *testing.T) {
	rig.Each(t, anyType, func(t *testing.T, s *rig.Site) {
		for _, b := range blocksIn(t, "jsonl", allPages(t)...) {
			s.Write("messages.jsonl", b.text)
			ids := s.Must("dispatch", "--file", "messages.jsonl").Stdout
			if strings.Count(ids, "\n") != strings.Count(b.text, "\n") {
				t.Errorf("%s:%d gave the ids %q", b.page, b.line, ids)
			}
		}
	})
}
