package deploy_test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

// Fault 42: after stop-workers, short messages flow while the only worker finishes a long one.
func TestShortMessagesFlowPastAWorkerThatIsDraining(t *testing.T) {
	rig.Each(t, withPool("concurrency: 2")+"grace: 100ms", func(t *testing.T, s *rig.Site) {
		s.Dispatch(rig.Job{Name: "long", Await: "go"})
		supervisor := s.Start("supervise")
		holder := s.Await(rig.Started, "long", 1).PID
		s.Must("stop-workers")
		s.Eventually("a replacement", func() bool { return len(supervisor.Workers()) == 2 })

		s.DispatchMany(20, rig.Job{Name: "short"})
		if last := s.Await(rig.Done, "short", 20); last.PID == holder {
			t.Error("the draining worker took more")
		}
		s.Release("go")
		wantOneRun(t, s, "long", 1)
		awaitGone(s, holder)
	})
}

func TestOnlySoManyDrainingWorkersLinger(t *testing.T) {
	const most = 4 // the pool's one, and three for each of those
	s := onSQLite(t, withPool("concurrency: 2, limit: 1"))
	systemd := listenAsSystemd(t, s)
	s.Dispatch(rig.Job{Name: "long", Await: "first"})
	s.DispatchMany(most+1, rig.Job{Name: "long", Await: "go"})
	supervisor := s.Start("supervise")
	systemd.await("main: 0/1 running, 4 leaving", "WATCHDOG=1", "WATCHDOG=1")
	if workers := supervisor.Workers(); len(workers) != most {
		t.Errorf("the workers are %v", workers)
	}

	s.Release("first")
	s.Await(rig.Started, "long", most+1)
	s.Release("go")
	wantOneRun(t, s, "long", most+2)
}

func TestACommandPoolIsRestartedAndObeysStopWorkers(t *testing.T) {
	const config = `
transports: {async: {}}
pools:
  main: {consume: [async]}
  legacy: {command: [sh, legacy.sh], processes: 2}
`
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.Write("legacy.sh", "trap 'echo $$ >>asked; "+untilReleased+"echo $$ >>finished; exit' TERM\n"+
			"echo $$ >>started\nwhile [ -e config.yaml ]; do sleep 0.05; done\n")
		supervisor := s.Start("supervise")
		rig.Signal(awaitPIDs(s, "started", 2)[0], syscall.SIGKILL)
		running := awaitPIDs(s, "started", 3)[1:]
		s.AwaitWorkers(2) // one row stands for the whole command pool
		bystanders := slices.DeleteFunc(supervisor.Workers(), func(pid int) bool { return slices.Contains(running, pid) })

		stop := s.Start("stop-workers", "--pool", "legacy", "--wait")
		awaitPIDs(s, "asked", 2)
		if !stop.Running() {
			t.Error("stop-workers did not wait")
		}
		s.Release("go")
		stop.Succeeds()
		if finished := pidsIn(s, "finished"); len(finished) != 2 || len(bystanders) != 1 || !rig.Alive(bystanders[0]) {
			t.Errorf("of %v, %v finished; the other pool had %v", running, finished, bystanders)
		}
		awaitPIDs(s, "started", 5)
		supervisor.Stop()
	})
}

// Fault 29: no pool consumes one transport, and another waits behind a busier one. Stats, doctor and the alerts say so.
func TestNeglectedTransportsAreNamed(t *testing.T) {
	const config = `
transports: {high: {}, low: {}, forgotten: {}}
routing: {"*": high}
pools: {main: {consume: [high, low]}}
alerts: [{on: old_message, older_than: 2s, exec: [cat]}]
`
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.DispatchMany(2, rig.Job{Name: "busy", Await: "go"})
		supervisor := s.Start("supervise")
		s.Await(rig.Started, "busy", 1)
		for _, queue := range []string{"low", "forgotten"} {
			s.Exec(`INSERT INTO messenger_messages (queue_name, type, body, available_at) VALUES ($1, 'job', '{}', '2001-01-01 00:00:00')`, queue)
		}

		findings := []string{"low is starved", "forgotten has messages, but no worker consumes it"}
		stats, doctor := s.Must("stats"), s.Run("doctor")
		wantText(t, stats.Stdout+stats.Stderr, findings...)
		if wantText(t, doctor.Stdout, findings...); doctor.Status == 0 {
			t.Error("doctor found no fault")
		}
		for _, finding := range findings {
			supervisor.AwaitLog(finding) // as the alert's command prints it
		}
	})
}
