package proc

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
)

func TestAGrandchildIsMeasuredAndEnded(t *testing.T) {
	const ballast = 20 << 20
	if own, err := OwnResident(); err != nil || own == 0 {
		t.Fatalf("got %d bytes of its own, %v", own, err)
	}
	if none, err := DescendantsResident(); err != nil || none != 0 {
		t.Fatalf("got %d bytes with no child, %v", none, err)
	}
	// The inner shell holds the ballast in a variable, until it is killed.
	cmd := exec.Command("sh", "-c", `(x=$(head -c 25000000 /dev/zero | tr '\0' x); echo; sleep 60; :) & wait`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Wait() }()
	bufio.NewScanner(out).Scan()
	leader := cmd.Process.Pid

	if family, err := DescendantsResident(); err != nil || family < ballast {
		t.Errorf("got %d bytes with the grandchild, %v", family, err)
	}
	if sessions, err := SessionResident([]int{leader}); err != nil || len(sessions) != 1 || sessions[leader] < ballast {
		t.Errorf("got sessions %v, %v", sessions, err)
	}
	if err := EndSession(leader); err != nil {
		t.Error(err)
	}
	if sessions, err := SessionResident([]int{leader}); err != nil || len(sessions) != 0 {
		t.Errorf("got sessions %v after the end, %v", sessions, err)
	}
}

func TestAChildThatHasOnlyForkedAddsNothing(t *testing.T) {
	stats := []procfs.ProcStat{
		{PID: 10, PPID: 1, VSize: 9000, RSS: 100},
		{PID: 11, PPID: 10, VSize: 9000, RSS: 100},
		{PID: 12, PPID: 10, VSize: 500, RSS: 7},
		{PID: 13, PPID: 1, VSize: 800, RSS: 50},
	}
	if got, want := residentBelow(stats, 10), int64(7*os.Getpagesize()); got != want {
		t.Errorf("got %d bytes, want %d", got, want)
	}
}

func TestExecutableKeepsSymlinks(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "current")
	if err := os.Symlink("/bin/sh", link); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	defer func(name string) { os.Args[0] = name }(os.Args[0])

	for _, os.Args[0] = range []string{link, "./current", "current"} {
		if got, err := Executable(); got != link || err != nil {
			t.Errorf("started as %s: got %s, %v", os.Args[0], got, err)
		}
	}
}
