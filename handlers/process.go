package handlers

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/messenger/messenger/internal/proc"
)

const (
	// termGrace is the time between SIGTERM and SIGKILL.
	termGrace = 800 * time.Millisecond
	// killPatience bounds the wait for descendants that even SIGKILL does not end.
	killPatience = time.Second
	treePoll     = 25 * time.Millisecond
)

// A process is a started command, in a process group of its own.
type process struct {
	name           string
	tree           *proc.Tree
	stdout, stderr *output

	exited chan struct{}
	state  *os.ProcessState // set once exited is closed
}

// A launch is what differs between starts of one command. Its files stay the caller's to close.
type launch struct {
	env   []string
	stdin *os.File
	extra []*os.File // descriptors from 3 on
	label []slog.Attr
}

func (c Command) start(l launch) (*process, error) {
	path, err := c.locate()
	if err != nil {
		return nil, err
	}
	p := &process{name: c.name(), exited: make(chan struct{})}
	cmd := &exec.Cmd{Path: path, Args: c.Args, Dir: c.Dir, Stdin: l.stdin, ExtraFiles: l.extra, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	proc.KillWithParent(cmd.SysProcAttr)
	mark := "MESSENGER_PROCESS=" + rand.Text()
	cmd.Env = slices.Concat(cmd.Environ(), c.Env, l.env, []string{mark})

	var stdout, stderr *os.File
	if p.stdout, stdout, err = newOutput(c.logger(), "stdout", l.label); err != nil {
		return nil, c.cannotRun(err)
	}
	defer stdout.Close()
	if p.stderr, stderr, err = newOutput(c.logger(), "stderr", l.label); err != nil {
		return nil, c.cannotRun(err)
	}
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr

	started := make(chan error)
	go p.run(cmd, mark, started)
	if err := <-started; err != nil {
		return nil, cmp.Or(c.check(), c.cannotRun(err))
	}
	return p, nil
}

// run holds its thread for the life of the command, since Linux sends the
// parent-death signal when the starting thread ends, not the process.
func (p *process) run(cmd *exec.Cmd, mark string, started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		started <- err
		return
	}
	p.tree = proc.NewTree(cmd.Process.Pid, mark)
	started <- nil
	_ = cmd.Wait() // the state says all that the error does
	p.state = cmd.ProcessState
	close(p.exited)
}

func (p *process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// end ends the process and all that it started. Only one goroutine may call it.
func (p *process) end() {
	deadline := time.Now().Add(termGrace)
	p.tree.Signal(syscall.SIGTERM)
	p.exitsWithin(time.Until(deadline))
	p.signalUntilGone(0, deadline) // signal 0 only looks
	p.signalUntilGone(syscall.SIGKILL, time.Now().Add(killPatience))
	<-p.exited
}

// signalUntilGone repeats the signal, as a process may fork while it is being sent.
func (p *process) signalUntilGone(signal syscall.Signal, deadline time.Time) {
	for p.tree.Signal(signal) && time.Now().Before(deadline) {
		time.Sleep(treePoll)
	}
}

// flush logs all that the process has written so far, and returns the end of
// what it wrote to stderr since the last flush.
func (p *process) flush() (stderr string) {
	p.stdout.flush()
	return p.stderr.flush()
}

// ending says how an exited process ended.
func (p *process) ending() string {
	if p.state == nil {
		return "ended with an unknown status" // something else in this process reaped it
	}
	if status := p.state.Sys().(syscall.WaitStatus); status.Signaled() {
		return "was killed by " + cmp.Or(unix.SignalName(status.Signal()), status.Signal().String())
	}
	return fmt.Sprintf("exited with status %d", p.state.ExitCode())
}
