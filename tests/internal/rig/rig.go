// Package rig runs the worker binary as an operator would: in real processes,
// on a real database, with real signals.
//
// Nothing is compiled. The test binary is the program too: under the name "app"
// it is an application on cli.Main whose handlers do what each message says, and
// under the name "worker" it is the stock binary.
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
//		s.Dispatch(rig.Job{Name: "a", Await: "go"})
//		s.Start("supervise")
//		s.Await(rig.Started, "a", 1)
//	})
package rig

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/messenger/messenger/cli"
	"github.com/messenger/messenger/internal/testenv"
)

// The names that the test binary answers to.
const (
	App   = "app"
	Stock = "worker"
)

// bin holds a link to the test binary under each name.
var bin string

// Main runs the program that the process is named for, or else the tests.
func Main(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case App:
		cli.Main(Setup)
	case Stock:
		cli.Main(nil)
	}
	os.Exit(runTests(m))
}

func runTests(m *testing.M) int {
	flag.BoolVar(&long, "long", long, "run the tests at their full size")
	// The tests mostly wait, so more of them can run than there are cores.
	_ = flag.Set("test.parallel", "24")

	err := link()
	defer os.RemoveAll(bin)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return testenv.Run(m)
}

func link() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if bin, err = os.MkdirTemp("", "messenger-bin-"); err != nil {
		return err
	}
	for _, name := range []string{App, Stock} {
		if err := os.Symlink(self, Program(name)); err != nil {
			return err
		}
	}
	return nil
}

// Program returns the path of [App] or [Stock].
func Program(name string) string { return filepath.Join(bin, name) }

// Install copies the test binary to path, as a deploy would. It takes the place
// of what is there, running or not. The path's last element must be [App] or [Stock].
func Install(t testing.TB, path string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	// Written by this process, the file could be busy: a concurrent fork inherits its descriptor.
	Command(t, "", nil, "cp", Program(App), path+".new")
	check(t, os.Rename(path+".new", path))
}

var long = os.Getenv("MESSENGER_LONG") != ""

// Long reports whether -long or MESSENGER_LONG asks for the full sizes.
func Long() bool { return long }

// Size chooses between a quick test's number and the full one.
func Size[N any](quick, full N) N {
	if long {
		return full
	}
	return quick
}

// OnlyLong skips a test in the quick suite.
func OnlyLong(t testing.TB) {
	t.Helper()
	if !long {
		t.Skip("set MESSENGER_LONG=1 to run it")
	}
}

// Environ is this process's environment, less what would steer a worker.
func Environ() (env []string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name != "WORKER_CONFIG" && name != "NOTIFY_SOCKET" && name != "JOURNAL_STREAM" {
			env = append(env, entry)
		}
	}
	return env
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
