package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is one run of a server, in a process group of its own.
type process struct {
	cmd    *exec.Cmd
	log    string
	fatal  syscall.Signal // ends the server at once
	exited chan struct{}
}

// startProcess starts a sandbox's command and waits until its output contains ready.
func startProcess(cmd *exec.Cmd, fatal syscall.Signal, ready string) (*process, error) {
	name := filepath.Base(cmd.Path)
	log, err := os.CreateTemp(cmd.Dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, log: log.Name(), fatal: fatal, exited: make(chan struct{})}
	killer, err := startWatchdog(`kill -"$1" -"$2"`, strconv.Itoa(int(fatal)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	go func() {
		_ = cmd.Wait() // a killed server has no status worth reporting
		killer.dismiss()
		close(p.exited)
	}()
	if !poll(func() bool { return !p.running() || strings.Contains(p.output(), ready) }) || !p.running() {
		return nil, errors.Join(fmt.Errorf("%s did not start:\n%s", name, p.output()), p.kill())
	}
	return p, nil
}

func (p *process) output() string {
	out, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(out)
}

// running is false for a nil process, which is a server that never started.
func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() error {
	if !p.running() {
		return nil
	}
	return p.stop(p.fatal)
}

// stop signals the process group and waits for its leader to exit.
func (p *process) stop(signal syscall.Signal) error {
	if !p.running() {
		return nil
	}
	if err := syscall.Kill(-p.cmd.Process.Pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(patience):
		return fmt.Errorf("%s still runs %s after signal %d", p.cmd.Path, patience, signal)
	}
}

// A watchdog is a shell that runs a script when this process ends, which it
// learns from the end of a pipe. Unlike Linux's parent-death signal, that is
// tied to no thread, reaches a whole process group, and can remove files.
type watchdog struct {
	cmd *exec.Cmd
}

func startWatchdog(script string, args ...string) (*watchdog, error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", "read -r _; " + script, "watchdog"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	// cmd holds the writing end open until Wait.
	_, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &watchdog{cmd: cmd}, cmd.Start()
}

// dismiss ends the watchdog without running its script.
func (w *watchdog) dismiss() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}
