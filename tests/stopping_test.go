package tests_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/tests/internal/rig"
)

const onePool = oneTransport + "pools: {main: {consume: [async]}}\n"

// eachWayToRun runs test with a lone worker, and with a supervised one.
func eachWayToRun(t *testing.T, config string, test func(t *testing.T, s *rig.Site, command string)) {
	t.Parallel()
	for _, command := range []string{"consume", "supervise"} {
		t.Run(command, func(t *testing.T) {
			rig.Each(t, config, func(t *testing.T, s *rig.Site) { test(t, s, command) })
		})
	}
}

func TestASignalLetsTheRunningHandlerFinishAndStartsNoOther(t *testing.T) {
	eachWayToRun(t, onePool+"grace: 10m", func(t *testing.T, s *rig.Site, command string) {
		for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
			s.Dispatch(rig.Job{Name: "a", Await: signal.String()})
			s.Dispatch(rig.Job{Name: "a", Await: syscall.SIGINT.String()})
			p := s.Start(command)
			s.Await(rig.Started, "a", i+1)
			p.Signal(signal)
			p.AwaitLog("worker stopping")
			s.Release(signal.String())
			p.Succeeds()
			wantCount(t, s, rig.Started, "a", i+1)
			wantCount(t, s, rig.Done, "a", i+1)
		}
	})
}

func TestAHandlerPastTheGraceIsReleasedAtNoCost(t *testing.T) {
	eachWayToRun(t, onePool+"grace: 100ms", func(t *testing.T, s *rig.Site, command string) {
		for i, job := range []rig.Job{{Name: "a", Await: "never"}, {Name: "a", Await: "never", Deaf: true}} {
			id := s.Dispatch(job)
			p := s.Start(command)
			s.Await(rig.Started, "a", i+1)
			p.Stop()
			wantCount(t, s, rig.Interrupted, "a", i+1)
			wantWaitingAtNoCost(t, s, id)
			s.Must("cancel", id)
		}
	})
}

func TestASecondSignalEndsTheGrace(t *testing.T) {
	eachWayToRun(t, onePool+"grace: 10m", func(t *testing.T, s *rig.Site, command string) {
		id := s.Dispatch(rig.Job{Name: "a", Await: "never"})
		p := s.Start(command)
		s.Await(rig.Started, "a", 1)
		s.Eventually("a second signal to end it", func() bool { return !p.Running() || !rig.Signal(p.PID, syscall.SIGINT) })
		p.Succeeds()
		wantWaitingAtNoCost(t, s, id)
	})
}

func wantWaitingAtNoCost(t *testing.T, s *rig.Site, id string) {
	t.Helper()
	var m ops.Detail
	if s.JSON(&m, "show", id); m.DueAt.IsZero() || m.Failures+m.Crashes+len(m.History) > 0 {
		t.Errorf("the message is %+v", m)
	}
}

func TestStopWorkersAndLimitsApplyNoGrace(t *testing.T) {
	rig.Each(t, oneTransport+"grace: 1ms", func(t *testing.T, s *rig.Site) {
		s.DispatchMany(2, rig.Job{Name: "a", Await: "end"})
		limited, asked := s.Start("consume", "--limit", "1"), s.Start("consume")
		s.Await(rig.Started, "a", 2)
		limited.AwaitLog("message limit")
		waiting := s.Start("stop-workers", "--wait")
		asked.AwaitLog("stop requested")
		if !waiting.Running() {
			t.Error("--wait did not wait")
		}

		s.Release("end")
		for _, p := range []*rig.Process{limited, asked, waiting} {
			p.Succeeds()
		}
		wantCount(t, s, rig.Interrupted, "a", 0)
		wantCount(t, s, rig.Done, "a", 2)
	})
}

// Fault 40: stop-workers is run from another folder, with a config that names only
// the database. It says whom it reached.
func TestStopWorkersNeedsOnlyTheDatabase(t *testing.T) {
	rig.Each(t, oneTransport+"pools: {a: {consume: [async], processes: 2}, b: {consume: [async]}}", func(t *testing.T, s *rig.Site) {
		supervisor, lone := s.Start("supervise"), s.Start("consume")
		s.AwaitWorkers(4)
		before := supervisor.Workers()
		elsewhere := rig.New(t, s.DSN, "")
		elsewhere.Program = rig.Program(rig.Stock)

		wantText(t, "the answer", elsewhere.Must("stop-workers", "--pool", "b", "--wait").Stdout, "1 worker")
		s.AwaitWorkers(4)
		wantText(t, "the answer", elsewhere.Must("stop-workers", "--wait").Stdout, "4 workers")
		lone.Succeeds()
		s.AwaitWorkers(3)
		s.Eventually("the old workers to be gone", func() bool { return !slices.ContainsFunc(before, rig.Alive) })
	})
}

// Fault 41: a deploy points "current" at a new release, and runs stop-workers. The new workers run that release.
func TestWorkersComeBackAsTheNewBinary(t *testing.T) {
	rig.Each(t, onePool, func(t *testing.T, s *rig.Site) {
		deploy := func(release string) {
			rig.Install(t, s.Path(release+"/"+rig.App))
			if err := errors.Join(os.Symlink(release, s.Path("next")), os.Rename(s.Path("next"), s.Path("current"))); err != nil {
				t.Fatal(err)
			}
		}
		wantRelease := func(release string) {
			s.Dispatch(rig.Job{Name: release})
			if binary := s.Await(rig.Done, release, 1).Binary; filepath.Base(filepath.Dir(binary)) != release {
				t.Errorf("want %s, but %s ran", release, binary)
			}
		}
		deploy("v1")
		s.Program = s.Path("current/" + rig.App)
		s.Start("supervise")
		wantRelease("v1")

		deploy("v2")
		s.Must("stop-workers", "--wait")
		wantRelease("v2")
	})
}

func TestAHalfEditedConfigCannotTakeThePoolDown(t *testing.T) {
	rig.Each(t, onePool, func(t *testing.T, s *rig.Site) {
		supervisor := s.Start("supervise")
		s.AwaitWorkers(1)
		s.Configure(oneTransport + "pools: {main: {consume: [asy")

		rig.Signal(supervisor.Workers()[0], syscall.SIGKILL)
		s.Dispatch(rig.Job{Name: "after a crash"})
		s.Await(rig.Done, "after a crash", 1)

		supervisor.Signal(syscall.SIGHUP)
		supervisor.AwaitLog("config.yaml")
		s.Dispatch(rig.Job{Name: "after a reload"})
		s.Await(rig.Done, "after a reload", 1)

		s.Configure(oneTransport + "pools: {main: {consume: [async], processes: 3}}")
		supervisor.Signal(syscall.SIGHUP)
		s.AwaitWorkers(3)
	})
}
