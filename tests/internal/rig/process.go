package rig

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/messenger/messenger/internal/testenv"
)

// A Result is how a command ended. Status is -1 if a signal ended it.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Command runs any program to its end, which must be a success, and returns its output.
func Command(t testing.TB, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Cmd prepares a command of the site's program, in the site's folder.
func (s *Site) Cmd(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.Program, args...)
	cmd.Dir, cmd.Env = s.Dir, append(Environ(), s.Env...)
	return cmd
}

// Run runs a command to its end.
func (s *Site) Run(args ...string) Result {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := s.Cmd(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		s.t.Fatalf("%v did not run to its end: %v\n%s", args, err, &stderr)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Must is Run for a command that must succeed.
func (s *Site) Must(args ...string) Result {
	s.t.Helper()
	r := s.Run(args...)
	if r.Status != 0 {
		s.t.Fatalf("%v ended with status %d\n%s%s", args, r.Status, r.Stdout, r.Stderr)
	}
	return r
}

// A Process is a command that runs beside the test, in a process group of its own.
type Process struct {
	PID int

	t     testing.TB
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start starts a command, such as "supervise" or "consume".
func (s *Site) Start(args ...string) *Process {
	s.t.Helper()
	log, err := os.CreateTemp(s.Dir, "*.log")
	check(s.t, err)
	defer log.Close()
	cmd := s.Cmd(context.Background(), args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(s.t, cmd.Start())

	p := &Process{PID: cmd.Process.Pid, t: s.t, cmd: cmd, log: log.Name(), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	s.t.Cleanup(p.end)
	return p
}

func (p *Process) end() {
	if p.Running() {
		_ = p.cmd.Process.Signal(syscall.SIGSTOP) // so that it replaces no worker
		for _, pid := range p.Workers() {
			Signal(pid, syscall.SIGKILL)
		}
		_ = p.cmd.Process.Kill()
		<-p.ended
	}
	if p.t.Failed() {
		log := p.Log()
		p.t.Logf("the log of %v, pid %d, ends:\n%s", p.cmd.Args[1:], p.PID, log[max(0, len(log)-6000):])
	}
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal signals the process, which must be running.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(signal))
}

// Wait waits for the process to end, and returns its status: -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	testenv.Eventually(p.t, strings.Join(p.cmd.Args[1:], " ")+" to end", func() bool { return !p.Running() })
	return p.cmd.ProcessState.ExitCode()
}

// Succeeds waits for the process to end with status 0.
func (p *Process) Succeeds() {
	p.t.Helper()
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%v ended with status %d", p.cmd.Args[1:], status)
	}
}

// Stop sends SIGTERM, and waits for the process to end with status 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Succeeds()
}

// Log is all that the process and its workers have written.
func (p *Process) Log() string {
	p.t.Helper()
	log, err := os.ReadFile(p.log)
	check(p.t, err)
	return string(log)
}

// AwaitLog waits until the log has this text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	testenv.Eventually(p.t, "the log to say "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// Workers returns the pids of the process's live children, in order.
func (p *Process) Workers() (pids []int) {
	p.t.Helper()
	all, err := procfs.AllProcs()
	check(p.t, err)
	for _, other := range all {
		if stat, err := other.Stat(); err == nil && stat.PPID == p.PID && stat.State != "Z" {
			pids = append(pids, other.PID)
		}
	}
	slices.Sort(pids)
	return pids
}

// Signal signals a worker of the test's own, and reports whether it was still there.
func Signal(pid int, signal syscall.Signal) bool {
	return pid > 0 && !errors.Is(syscall.Kill(pid, signal), syscall.ESRCH)
}

// Alive reports whether a process exists and has not ended.
func Alive(pid int) bool { return !slices.Contains([]string{"", "Z"}, state(pid)) }

// state is the kernel's letter for a process, or empty if there is none.
func state(pid int) string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	stat, _ := process.Stat()
	return stat.State
}
