package deploy_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger/tests/internal/rig"
)

func TestTenDeploysUnderLoadLoseAndRepeatNothing(t *testing.T) {
	rig.Each(t, withPool("processes: 2, concurrency: 4"), func(t *testing.T, s *rig.Site) {
		release(t, s, 0)
		supervisor := s.Start("supervise")
		stopLoad := dispatchSteadily(t, s, rig.Job{Name: "a", Sleep: 20 * time.Millisecond})
		s.Await(rig.Done, "a", 1)
		for n := 1; n <= 10; n++ {
			old, binary := supervisor.Workers(), release(t, s, n)
			supervisor.Signal(syscall.SIGHUP)
			awaitGone(s, old...)
			before := len(s.Journal().Of(rig.Done, "a"))
			if last := s.Await(rig.Done, "a", before+rig.Size(20, 400)); last.Binary != binary {
				t.Fatalf("after deploy %d, %s handles the messages", n, last.Binary)
			}
		}
		sent := stopLoad()
		s.Drain()
		supervisor.Stop()

		wantOneRun(t, s, "a", sent)
		done := s.Journal().Of(rig.Done, "a")
		distinct := map[int]bool{}
		var pause time.Duration
		for i, e := range done {
			distinct[e.N], pause = true, max(pause, e.At.Sub(done[max(i-1, 0)].At))
		}
		if len(distinct) != sent {
			t.Errorf("%d of %d messages were handled", len(distinct), sent)
		}
		t.Logf("%d messages; the longest pause in handling was %s", sent, pause.Round(time.Millisecond))
		if rig.Long() && pause > time.Second {
			t.Error("handling paused for more than a second")
		}
		wantNoCrash(t, supervisor)
	})
}

// Fault 53: three deploys pass during one long message, and bring a handler for a type that is already waiting.
func TestDeploysSpareALongMessageAndBringANewType(t *testing.T) {
	config := withPool("processes: 2") + "grace: 100ms\nretry_strategy: {max_retries: unlimited, delay: 100ms, multiplier: 1}\n"
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		release(t, s, 0)
		s.Dispatch(rig.Job{Name: "long", Await: "go"})
		supervisor := s.Start("supervise")
		holder := s.Await(rig.Started, "long", 1).PID
		s.Dispatch(raw("novel"))
		supervisor.AwaitLog("novel")

		s.Configure(config + `handlers: {novel: {exec: [sh, -c, "echo $$ >>novel"]}}`)
		for n := 1; n <= 3; n++ {
			old := slices.DeleteFunc(supervisor.Workers(), func(pid int) bool { return pid == holder })
			release(t, s, n)
			supervisor.Signal(syscall.SIGHUP)
			awaitGone(s, old...)
		}
		awaitPIDs(s, "novel", 1)
		s.Release("go")
		s.Drain()
		wantOneRun(t, s, "long", 1)
		if runs, dead := pidsIn(s, "novel"), s.DeadLetters(); len(runs) != 1 || len(dead) > 0 {
			t.Errorf("the new type ran %d times, and the dead letters are %+v", len(runs), dead)
		}
	})
}

func TestAWrongReloadKeepsTheOldWorkersAndConfig(t *testing.T) {
	s := onSQLite(t, withPool(""))
	systemd := listenAsSystemd(t, s)
	release(t, s, 0)
	supervisor := s.Start("supervise")
	systemd.await(healthy)
	workers := supervisor.Workers()
	wantRefusal := func(why string) {
		supervisor.Signal(syscall.SIGHUP)
		systemd.await("RELOADING=1", "READY=1", "STATUS=main: 1/1 running; reload refused: .*"+why)
		if now := supervisor.Workers(); !slices.Equal(now, workers) {
			t.Fatalf("after %q the workers %v have become %v", why, workers, now)
		}
	}

	s.Producer() // while the config is right
	check(t, os.Rename(s.Path("current"), s.Path("aside")))
	wantRefusal("cannot run the new binary")
	check(t, os.Rename(s.Path("aside"), s.Path("current")))
	s.Write("config.yaml", "database: sqlite://other.db"+withPool(""))
	wantRefusal("restart the supervisor")
	s.Configure(withPool("") + "handlers: {a: {exec: [./missing.sh]}}")
	wantRefusal("missing.sh")
	s.Configure(withPool("proceses: 2"))
	wantRefusal(`did you mean "processes"`)

	rig.Signal(workers[0], syscall.SIGTERM) // its replacement must not read the file either
	awaitGone(s, workers...)
	s.Dispatch(rig.Job{Name: "a"})
	wantOneRun(t, s, "a", 1)

	s.Configure(withPool(""))
	supervisor.Signal(syscall.SIGHUP)
	systemd.await("RELOADING=1", healthy)
	wantNoCrash(t, supervisor)
}

func TestWatchRollsTheWorkersOnAChangeButNotForTheDatabase(t *testing.T) {
	t.Parallel()
	code := t.TempDir() // apart from the site, whose logs and journal would count as changes
	script := filepath.Join(code, "handler.sh")
	s := rig.New(t, "sqlite://"+filepath.Join(code, "var/messenger.db"), withPool("")+"handlers: {greet: {pipe: [sh, "+strconv.Quote(script)+"]}}")
	check(t, os.WriteFile(script, []byte(pipeHandler("echo $$ >>old")), 0o644))
	supervisor := s.Start("supervise", "--watch", code)
	supervisor.AwaitLog("worker started")
	s.Dispatch(raw("greet"))
	old := awaitPIDs(s, "old", 1)
	s.Dispatch(rig.Job{Name: "slower than a reload", Sleep: 500 * time.Millisecond})
	s.Drain()
	if strings.Contains(supervisor.Log(), "reloading") {
		t.Error("the database's files caused a reload")
	}

	check(t, os.WriteFile(script, []byte(pipeHandler("echo $$ >>new")), 0o644))
	awaitGone(s, old...)
	s.Dispatch(raw("greet"))
	awaitPIDs(s, "new", 1)
}

// release installs the nth release, points the link "current" at it, and returns its binary.
func release(t *testing.T, s *rig.Site, n int) string {
	t.Helper()
	first, binary := s.Path("releases/0/"+rig.App), s.Path("releases/"+strconv.Itoa(n)+"/"+rig.App)
	if n == 0 {
		rig.Install(t, first)
	} else { // a hard link is another binary to the supervisor, and spares the disk
		check(t, os.Mkdir(filepath.Dir(binary), 0o755))
		check(t, os.Link(first, binary))
	}
	check(t, os.Symlink(filepath.Dir(binary), s.Path("next")))
	check(t, os.Rename(s.Path("next"), s.Path("current")))
	s.Program = s.Path("current/" + rig.App)
	binary, err := filepath.EvalSymlinks(binary)
	check(t, err)
	return binary
}

// dispatchSteadily sends numbered copies of a job, up to 200 a second, until stop says how many.
func dispatchSteadily(t *testing.T, s *rig.Site, job rig.Job) (stop func() int) {
	bus := s.Producer().Bus
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-tick {
			if _, err := bus.Dispatch(context.WithoutCancel(ctx), job); err != nil {
				t.Error(err)
				return
			}
			job.N++
		}
	})
	t.Cleanup(sending.Wait)
	return func() int {
		cancel()
		sending.Wait()
		return job.N
	}
}
