package cli

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A locker is `worker lock` as a process of its own, whose command has begun.
type locker struct {
	*exec.Cmd
	output *os.File
}

func lockProcess(t *testing.T, p *project, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), os.Args[0], append([]string{"lock", "--config=" + p.config}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from any terminal
	return command
}

func startLocker(t *testing.T, p *project, script string) locker {
	t.Helper()
	output, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { output.Close() })
	_ = output.SetDeadline(time.Now().Add(time.Minute)) // pipes have deadlines
	command := lockProcess(t, p, "a", "--", "sh", "-c", script)
	command.Stdout = writer
	err = command.Start()
	writer.Close()
	if err == nil {
		_, err = bufio.NewReader(output).ReadString('\n')
	}
	if err != nil {
		t.Fatal(err)
	}
	return locker{command, output}
}

// status waits until nothing that it started has its output open.
func (l locker) status(t *testing.T) int {
	t.Helper()
	if _, err := io.ReadAll(l.output); err != nil {
		t.Errorf("the command lives on: %v", err)
	}
	_ = l.Wait() // the status says it all
	return l.ProcessState.ExitCode()
}

func wantLockResult(t *testing.T, command *exec.Cmd, status int, text string) {
	t.Helper()
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status || !strings.Contains(string(output), text) {
		t.Errorf("%v: got %v with %q; want %d with %q", command.Args[3:], command.ProcessState, output, status, text)
	}
}

func TestLockPassesInputSignalsAndStatusAndKeepsOthersOut(t *testing.T) {
	t.Parallel()
	p := newProject(t, twoTransports)
	holder := startLocker(t, p, `trap 'exit 7' TERM; echo begun; while :; do sleep 0.05; done`)
	wantLockResult(t, lockProcess(t, p, "a", "--", "false"), 0, "skipped")
	wantLockResult(t, lockProcess(t, p, "a", "--wait", "50ms", "--", "true"), 75, "still held")
	wantLockResult(t, lockProcess(t, p, "b", "--", "no-such-command"), 127, "cannot run")
	wantLockResult(t, lockProcess(t, p, "b", "true"), 1, "then --")
	_ = holder.Process.Signal(syscall.SIGTERM)
	if status := holder.status(t); status != 7 {
		t.Errorf("the holder exited with %d; want its command's 7", status)
	}
	next := lockProcess(t, p, "a", "--", "cat")
	next.Stdin = strings.NewReader("some input")
	wantLockResult(t, next, 0, "some input")
}

func TestAKilledLockTakesItsCommandAlongAndIsFreed(t *testing.T) {
	t.Parallel()
	p := newProject(t, `{lease: 2s, transports: {async: {}}}`)
	holder := startLocker(t, p, `sleep 100 & echo begun; wait`)
	_ = holder.Process.Kill()
	holder.status(t)
	wantLockResult(t, lockProcess(t, p, "a", "--wait", "1m", "--", "echo", "mine"), 0, "mine")
}

func TestALostLockEndsEvenACommandThatIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	p := newProject(t, `{lease: 2s, transports: {async: {}}}`)
	holder := startLocker(t, p, `trap '' TERM; sleep 100 & echo begun; wait`)
	_ = holder.Process.Signal(syscall.SIGSTOP)
	wantLockResult(t, lockProcess(t, p, "a", "--wait", "1m", "--", "echo", "mine"), 0, "mine")
	_ = holder.Process.Signal(syscall.SIGCONT)
	if status := holder.status(t); status != 75 {
		t.Errorf("the holder exited with %d; want 75", status)
	}
}
