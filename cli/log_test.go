package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestUsersTextCannotForgeALineOrSteerTheTerminal(t *testing.T) {
	const hostile = "a\n<3>ERR forged\r\x1b[2J\u2028"
	var out strings.Builder
	newLogger(&out, slog.LevelInfo, 0).With("with", hostile).Info(hostile, hostile, hostile, "error", errors.New(hostile), "list", []string{hostile})
	table := newTable(&out)
	table.row(hostile, "a\tb")
	if err := table.flush(); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.Count(text, "\n") != 2 || strings.ContainsAny(text, "\r\t\x1b\u2028") {
		t.Errorf("got %q", text)
	}
}

func TestEachVerbosityLogsMore(t *testing.T) {
	for verbosity, want := range []int{1, 2, 3} {
		var out strings.Builder
		log := newLogger(&out, slog.LevelInfo, verbosity)
		log.Info("worker started")
		log.Debug("received")
		log.Debug("handled")
		if got := strings.Count(out.String(), "\n"); got != want {
			t.Errorf("verbosity %d logs %d lines; want %d", verbosity, got, want)
		}
	}
}

func TestTheJournalGetsALevelOnEachLineAndNoTime(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "journal"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	var stat syscall.Stat_t
	if err := syscall.Stat(file.Name(), &stat); err != nil {
		t.Fatal(err)
	}
	t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))

	log := newLogger(file, slog.LevelInfo, 0)
	log.Error("failed", "id", 7, "stack", "main.brew()\n\tbrew.go:9\n")
	log.Info("worker stopped")
	const want = "<3>failed id=7\n<3>    main.brew()\n<3>        brew.go:9\n<6>worker stopped\n"
	if got, _ := os.ReadFile(file.Name()); string(got) != want {
		t.Errorf("got %q; want %q", got, want)
	}
}
