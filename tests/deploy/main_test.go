// Package deploy_test runs the supervisor as an operator would: under systemd's
// protocol, through deploys and outages, and from its Debian package.
package deploy_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// withPool is a config whose pool "main" consumes every type, with these settings.
func withPool(settings string) string {
	return `
transports: {async: {}}
routing: {"*": async}
pools: {main: {consume: [async], ` + settings + `}}
`
}

// onSQLite starts a parallel test of something that no database has a part in.
func onSQLite(t *testing.T, config string) *rig.Site {
	t.Helper()
	t.Parallel()
	return rig.New(t, testenv.SQLite(t), config)
}

// untilReleased is shell that waits for the gate "go", or for the site to be gone.
const untilReleased = "while [ ! -e go.gate ] && [ -e config.yaml ]; do sleep 0.05; done\n"

func raw(messageType string) messenger.Raw {
	return messenger.Raw{Type: messageType, Body: []byte("{}")}
}

// pidsIn reads the pids that scripts have appended to a file of the site.
func pidsIn(s *rig.Site, file string) (pids []int) {
	text, _ := os.ReadFile(s.Path(file)) // missing until the first is written
	for _, word := range strings.Fields(string(text)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}

func awaitPIDs(s *rig.Site, file string, n int) []int {
	s.Eventually(strconv.Itoa(n)+" pids in "+file, func() bool { return len(pidsIn(s, file)) >= n })
	return pidsIn(s, file)
}

func awaitGone(s *rig.Site, pids ...int) {
	s.Eventually("processes to end", func() bool { return !slices.ContainsFunc(pids, rig.Alive) })
}

// wantOneRun checks that n jobs of this name each started once, and were done undisturbed.
func wantOneRun(t *testing.T, s *rig.Site, name string, n int) {
	t.Helper()
	s.Await(rig.Done, name, n)
	journal := s.Journal()
	if started, interrupted := journal.Of(rig.Started, name), journal.Of(rig.Interrupted, name); len(started) != n || len(interrupted) > 0 {
		t.Errorf("%d of %q had %d starts and %d interruptions", n, name, len(started), len(interrupted))
	}
}

func wantText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func wantNoCrash(t *testing.T, supervisor *rig.Process) {
	t.Helper()
	if strings.Contains(supervisor.Log(), "crashed") {
		t.Error("a worker crashed")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pipeHandler is a pipe handler in shell, which runs a command for each message.
func pipeHandler(command string) string {
	return `while read -r line; do
	` + command + `
	id=${line#*'"id":'}
	echo '{"id":'"${id%%,*}"',"status":"done"}' >&3
done
`
}
