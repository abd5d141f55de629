package deploy_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

// busySupervisor starts a parallel test with two workers. Each runs a script that has a subprocess, and awaits the gate "go".
func busySupervisor(t *testing.T) (s *rig.Site, supervisor *rig.Process, subprocesses []int) {
	s = onSQLite(t, withPool("processes: 2")+"grace: 2m\nhandlers: {script: {exec: [sh, script.sh]}}")
	s.Write("script.sh", "sleep 120 >/dev/null 2>&1 &\necho $! >>subprocesses\n"+untilReleased+"echo $$ >>finished\n")
	s.Dispatch(raw("script"))
	s.Dispatch(raw("script"))
	supervisor = s.Start("supervise")
	return s, supervisor, awaitPIDs(s, "subprocesses", 2)
}

// Fault 45: the supervisor is killed outside systemd. Its workers finish and leave, and nothing stays.
func TestAKilledSupervisorLeavesNoOrphan(t *testing.T) {
	s, supervisor, subprocesses := busySupervisor(t)
	workers := supervisor.Workers()
	supervisor.Signal(syscall.SIGKILL)
	supervisor.Wait()

	s.Release("go")
	awaitGone(s, slices.Concat(workers, subprocesses)...)
	wantFinished(t, s)
}

// Fault 46: Ctrl-C, or SIGTERM to the supervisor and its workers together. Handlers finish, and nothing is respawned.
func TestASignalToEverybodyLetsHandlersFinish(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]func(*rig.Process){
		"Ctrl-C": func(p *rig.Process) { _ = syscall.Kill(-p.PID, syscall.SIGINT) }, // a terminal signals the process group
		"SIGTERM": func(p *rig.Process) {
			for _, pid := range append(p.Workers(), p.PID) {
				rig.Signal(pid, syscall.SIGTERM)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, supervisor, subprocesses := busySupervisor(t)
			signal(supervisor)
			supervisor.AwaitLog("stopping workers")
			s.Release("go")
			supervisor.Succeeds()

			wantFinished(t, s)
			awaitGone(s, subprocesses...)
			if exits := strings.Count(supervisor.Log(), "worker exited"); exits != 2 {
				t.Errorf("%d workers exited, want the first 2", exits)
			}
		})
	}
}

func wantFinished(t *testing.T, s *rig.Site) {
	t.Helper()
	if finished, left := pidsIn(s, "finished"), s.Backlog(); len(finished) != 2 || left > 0 {
		t.Errorf("%d of 2 handlers finished, and %d messages are left", len(finished), left)
	}
}
