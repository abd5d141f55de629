package deploy_test

import (
	"strings"
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

func TestAFrozenWorkerIsKilledAndReplaced(t *testing.T) {
	s := onSQLite(t, withPool("")+"lease: 2s")
	s.Dispatch(rig.Job{Name: "a", Await: "go"})
	supervisor := s.Start("supervise")
	frozen := s.Await(rig.Started, "a", 1).PID
	s.FreezeAnywhere(frozen) // it may hold the write lock, and so stop everyone
	s.Release("go")

	supervisor.AwaitLog("stopped responding")
	if done := s.Await(rig.Done, "a", 1); done.PID == frozen || rig.Alive(frozen) {
		t.Errorf("worker %d lives on, and %d did the job", frozen, done.PID)
	}
}

func TestMemoryMaxKillsAWorkerMidMessage(t *testing.T) {
	s := onSQLite(t, strings.Replace(withPool("memory_max: 200M"), "{}", "{max_crashes: 1}", 1))
	s.Dispatch(rig.Job{Name: "greedy", Hold: 220, Await: "never"})
	s.Dispatch(rig.Job{Name: "modest"})
	s.Start("supervise")
	s.Drain()

	s.Await(rig.Done, "modest", 1)
	letters := s.DeadLetters()
	if len(letters) != 1 {
		t.Fatalf("the dead letters are %+v", letters)
	}
	wantText(t, letters[0].Error, "passed memory_max 200M")
}

func TestPipeSubprocessesCountTowardTheMemoryLimit(t *testing.T) {
	s := onSQLite(t, withPool("memory_limit: 200M")+"handlers: {grow: {pipe: [sh, grow.sh]}}")
	// The buffer of dd stays in memory for as long as nobody reads it. Memory is measured once a second at least.
	s.Write("grow.sh", pipeHandler(`mkfifo full; dd if=/dev/zero bs=220M count=1 >full & exec 4<full; head -c 1 <&4 >/dev/null; echo $! >>grown; sleep 1.1`))
	s.Dispatch(raw("grow"))
	supervisor := s.Start("supervise")

	supervisor.AwaitLog("memory limit reached")
	awaitGone(s, awaitPIDs(s, "grown", 1)...)
	s.Dispatch(rig.Job{Name: "next"})
	s.Drain()
	wantNoCrash(t, supervisor)
}

// Fault 44: workers that leave after each message are replaced without a back-off.
func TestALimitOfOneIsNoCrashLoop(t *testing.T) {
	const messages = 25 // crashes would be a loop after ten
	s := onSQLite(t, withPool("limit: 1"))
	s.DispatchMany(messages, rig.Job{Name: "a"})
	supervisor := s.Start("supervise")
	wantOneRun(t, s, "a", messages)

	done, workers := s.Journal().Of(rig.Done, "a"), map[int]bool{}
	for _, e := range done {
		workers[e.PID] = true
	}
	if len(workers) != messages {
		t.Errorf("%d workers handled %d messages", len(workers), messages)
	}
	t.Logf("a message every %s", done[messages-1].At.Sub(done[0].At)/(messages-1))
	wantNoCrash(t, supervisor)
}

// Fault 44: a memory limit that no worker could keep is refused at the start.
func TestAnImpossibleMemoryLimitIsOneClearError(t *testing.T) {
	s := onSQLite(t, withPool("memory_limit: 2M"))
	for command, want := range map[string]string{
		"supervise":      "pools.main: memory_limit is 2M, but a worker takes about",
		"check":          "pools.main: memory_limit is 2M, but a worker takes about",
		"consume -m 128": "128 bytes is below",
	} {
		r := s.Run(strings.Fields(command)...)
		if wantText(t, r.Stderr, want); r.Status == 0 {
			t.Errorf("%s succeeded", command)
		}
	}
}
