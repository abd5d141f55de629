package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/messenger/messenger/internal/proc"
)

var passedSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}

// runTethered runs a command that outlives neither this process nor, by more
// than grace, ctx. Its failure is an [exitStatus].
func runTethered(ctx context.Context, command *exec.Cmd, signals <-chan os.Signal, grace time.Duration) error {
	runtime.LockOSThread() // the kernel watches the thread that starts it
	defer runtime.UnlockOSThread()
	command.SysProcAttr = new(syscall.SysProcAttr)
	proc.KillWithParent(command.SysProcAttr)

	// Only our own process group may use the terminal that we are in front of.
	inFront := inForeground()
	if !inFront {
		group, dismiss, err := guardedGroup()
		if err != nil {
			return fmt.Errorf("cannot start /bin/sh to guard the command: %w", err)
		}
		defer dismiss()
		command.SysProcAttr.Setpgid, command.SysProcAttr.Pgid = true, group
	}
	if err := command.Start(); err != nil {
		return fmt.Errorf("cannot run the command: %w", err)
	}
	signalAll := func(s syscall.Signal) { // errors mean that they have ended
		_ = command.Process.Signal(s)
		if !inFront {
			_ = syscall.Kill(-command.SysProcAttr.Pgid, s)
		}
	}

	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			return statusOf(err)
		case s := <-signals:
			if typed := inFront && (s == syscall.SIGINT || s == syscall.SIGQUIT); !typed { // else it has it already
				_ = command.Process.Signal(s)
			}
		case <-ctx.Done():
			signalAll(syscall.SIGTERM)
			defer signalAll(syscall.SIGKILL) // for what it leaves behind
			defer time.AfterFunc(grace, func() { signalAll(syscall.SIGKILL) }).Stop()
			return statusOf(<-ended)
		}
	}
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	front, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && front == syscall.Getpgrp()
}

// guardedGroup starts a process group that is killed if this process dies before
// dismiss. The kernel would do that only for our own child, not for the child's.
func guardedGroup() (group int, dismiss func(), err error) {
	guard := exec.Command("/bin/sh", "-c", `trap '' HUP INT QUIT TERM; read -r dismissed || kill -s KILL 0`)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return 0, nil, err
	}
	return guard.Process.Pid, func() {
		_, _ = fmt.Fprintln(lifeline) // it may have been killed with its group
		_ = guard.Wait()
	}, nil
}

// statusOf reports a death by signal as a shell does.
func statusOf(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(exit.ExitCode())
}
