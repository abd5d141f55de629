package supervisor

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestStopWaitsForWork(t *testing.T) {
	r := newRig(t)
	r.hold("work")
	r.run(Options{}, r.pool("", 2))
	check(syscall.Kill(r.awaitState(Running, 2)[0], syscall.SIGSTOP))

	r.cancel()
	r.awaitEvents("signalled", 2)
	r.release("work")
	r.awaitReturn()
	equal(t, "exits heard of before Run returned", len(r.exited()), 2)
	equal(t, "finished", len(r.events("finished")), 2)
}

func TestStopKillsAfterGraceOrWhenHurried(t *testing.T) {
	for cause, grace := range map[string]time.Duration{
		"killed for outlasting grace 200ms": 200 * time.Millisecond,
		"killed by a hurried stop":          time.Hour,
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t)
			r.hold("work")
			pool := r.pool("", 1)
			pool.Grace = grace
			r.run(Options{}, pool)
			r.awaitState(Running, 1)

			r.cancel()
			if grace == time.Hour {
				r.awaitEvents("signalled", 1)
				r.Hurry()
			}
			r.awaitReturn()
			equal(t, "cause", r.exited()[0].Cause, cause)
			equal(t, "our doing", r.exited()[0].Stopped, true)
		})
	}
}

func TestWorkerSignalledAloneIsReplaced(t *testing.T) {
	r := newRig(t)
	r.run(Options{}, r.pool("", 1))
	check(syscall.Kill(r.awaitState(Running, 1)[0], syscall.SIGTERM))
	r.awaitEvents("started", 2)
}

// runProcess starts a supervisor as a process, and waits for its two workers and its foreign one.
func (r *rig) runProcess(env ...string) (cmd *exec.Cmd, workers []int) {
	cmd = exec.Command(must(os.Executable()), "supervisor")
	cmd.Dir, cmd.Env = r.dir, append(append(os.Environ(), "UNRESPONSIVE=1m"), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(cmd.Start())
	r.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = os.Remove(r.path("hold-work"))
		r.until("the workers have left", func() bool { return !slices.ContainsFunc(r.awaitEvents("started", 0), alive) })
	})
	r.awaitEvents("foreign", 1)
	return cmd, r.awaitEvents("started", 2)
}

// Fault 46: Ctrl-C, or SIGTERM to every process at once, lets handlers finish and starts nothing.
func TestSignalToEverybodyRespawnsNothing(t *testing.T) {
	for name, signal := range map[string]func(supervisor int, workers []int){
		"Ctrl-C": func(supervisor int, _ []int) { check(syscall.Kill(-supervisor, syscall.SIGINT)) },
		"SIGTERM, workers first": func(supervisor int, workers []int) {
			for _, pid := range append(workers, supervisor) {
				check(syscall.Kill(pid, syscall.SIGTERM))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			cmd, workers := r.runProcess()
			signal(cmd.Process.Pid, append(workers, r.awaitEvents("foreign", 1)...))
			check(cmd.Wait())
			equal(t, "finished", len(r.events("finished")), 2)
			equal(t, "started", len(r.events("started"))+len(r.events("foreign")), 3)
		})
	}
}

// Fault 45: the supervisor is killed while handlers have subprocesses. Workers finish, and nothing stays.
func TestKilledSupervisorLeavesNoOrphan(t *testing.T) {
	r := newRig(t)
	r.hold("work")
	cmd, workers := r.runProcess("BEHAVIOUR=parent")
	subprocesses := r.awaitEvents("subprocess", 2)

	check(cmd.Process.Kill())
	r.awaitEvents("retired", 2)
	equal(t, "subprocesses run on for now", alive(subprocesses[0]) && alive(subprocesses[1]), true)
	r.release("work")
	all := slices.Concat(workers, subprocesses, r.awaitEvents("foreign", 1))
	r.until("all have gone", func() bool { return !slices.ContainsFunc(all, alive) })
	equal(t, "finished", len(r.events("finished")), 2)
}

func TestFrozenSupervisorBlamesNoWorker(t *testing.T) {
	r := newRig(t)
	systemd := r.listenAsSystemd()
	cmd, workers := r.runProcess(append(systemd.env, "UNRESPONSIVE=2s")...)
	systemd.await("main: 2/2 running")
	all := append(workers, cmd.Process.Pid)

	for _, pid := range all {
		check(syscall.Kill(pid, syscall.SIGSTOP))
	}
	time.Sleep(2200 * time.Millisecond) // the freeze under test, as when a machine is suspended
	check(cmd.Process.Signal(syscall.SIGCONT))
	check(cmd.Process.Signal(syscall.SIGHUP))
	systemd.await("RELOADING=1")
	for _, pid := range workers {
		check(syscall.Kill(pid, syscall.SIGCONT))
	}
	r.awaitEvents("finished", 2)
}

type notifySocket struct {
	t    *testing.T
	conn *net.UnixConn
	env  []string
}

func (r *rig) listenAsSystemd() notifySocket {
	conn := must(net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: r.path("notify")}))
	r.t.Cleanup(func() { check(conn.Close()) })
	return notifySocket{r.t, conn, []string{"NOTIFY_SOCKET=" + r.path("notify"), "WATCHDOG_USEC=800000"}}
}

func (n notifySocket) await(text string) {
	n.t.Helper()
	check(n.conn.SetReadDeadline(time.Now().Add(patience)))
	for datagram := make([]byte, 4096); ; {
		size, err := n.conn.Read(datagram)
		if err != nil {
			n.t.Fatalf("waiting for %q: %v", text, err)
		}
		if strings.Contains(string(datagram[:size]), text) {
			return
		}
	}
}

// Fault 9: while the database is away, systemd still hears from us, and the status line says what is wrong.
func TestSystemdHearsOfEachStage(t *testing.T) {
	r := newRig(t)
	r.hold("ready")
	systemd := r.listenAsSystemd()
	cmd, _ := r.runProcess(append(systemd.env, "BEHAVIOUR=introspect", "TROUBLE=database unreachable")...)

	systemd.await("READY=1")
	systemd.await("WATCHDOG=1")
	systemd.await("WATCHDOG=1")
	r.release("ready")
	systemd.await("STATUS=main: 2/2 running, database unreachable")
	r.awaitEvents("link", 2)
	seen := string(must(os.ReadFile(r.path("seen"))))
	equal(t, "workers see systemd", strings.Contains(seen, "NOTIFY_SOCKET") || strings.Contains(seen, "WATCHDOG_"), false)

	check(cmd.Process.Signal(syscall.SIGHUP))
	systemd.await("RELOADING=1\nMONOTONIC_USEC=")
	systemd.await("READY=1")
	check(cmd.Process.Signal(syscall.SIGTERM))
	systemd.await("STOPPING=1")
	check(cmd.Wait())
}
