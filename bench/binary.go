package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// An installation is the real worker binary with a config and a new database:
//
//	i := t.install(`http: {listen: "127.0.0.1:8080", token: secret}`)
//	t.insertWaiting(i.dsn, 1000)
//	i.start("dashboard")
//	took := i.run("stats").elapsed
type installation struct {
	trial *trial
	dir   string // holds config.yaml, and commands run there
	dsn   string
}

// A cost is what one command took.
type cost struct {
	elapsed time.Duration
	peak    float64 // megabytes, as last seen while it ran
}

// flatMemory describes a command's peak, and its ratio to the peak for a tenth of the work.
var flatMemory = []metric{
	{title: "its peak memory", unit: megabytes},
	{title: "its peak memory, against a tenth of the work", unit: growth, bound: 1.5},
}

// install adds settings to a config that routes every message to one transport, and creates the tables.
func (t *trial) install(settings string) installation {
	const config = "database: %q\ntransports: {%[2]s: {}}\nrouting: {\"*\": %[2]s}\n%s\n"
	i := installation{trial: t, dir: t.directory(), dsn: t.database()}
	t.step(t.plan.buildBinary)
	i.write("config.yaml", fmt.Sprintf(config, i.dsn, firstTransport, settings), 1)
	i.run("migrate")
	return i
}

func (p plan) binary() string { return filepath.Join(p.scratch, "worker") }

func (p plan) buildBinary() error {
	if _, err := os.Stat(p.binary()); err == nil {
		return nil
	}
	if out, err := exec.Command("go", "build", "-C", "..", "-o", p.binary(), "./cmd/worker").CombinedOutput(); err != nil {
		return fmt.Errorf("build the worker: %w\n%s", err, out)
	}
	return nil
}

// write puts a file beside the config that holds text so many times.
func (i installation) write(name, text string, times int) {
	i.trial.step(func() error {
		return os.WriteFile(filepath.Join(i.dir, name), bytes.Repeat([]byte(text), times), 0o600)
	})
}

// run waits for a command, which must succeed.
func (i installation) run(args ...string) cost { return i.runAccepting([]int{0}, args...) }

// runAccepting is run for a command that may end with any of these exit statuses.
func (i installation) runAccepting(statuses []int, args ...string) (c cost) {
	cmd := i.command(args)
	i.trial.step(func() error {
		start := time.Now()
		if err := cmd.Start(); err != nil {
			return err
		}
		peak := watchPeak(cmd.Process.Pid)
		err := cmd.Wait()
		c = cost{elapsed: time.Since(start), peak: peak()}
		if slices.Contains(statuses, cmd.ProcessState.ExitCode()) {
			return nil
		}
		return explain(cmd, cmp.Or(i.trial.ctx.Err(), err, errors.New("exit status 0")))
	})
	return c
}

// start leaves a command running until the trial ends, when it must stop cleanly.
// If it fails sooner, so does the trial.
func (i installation) start(args ...string) *exec.Cmd {
	t, cmd := i.trial, i.command(args)
	t.step(func() error {
		if err := cmd.Start(); err != nil {
			return err
		}
		ended := make(chan error, 1)
		go func() {
			err := cmd.Wait()
			if err != nil {
				t.abort(explain(cmd, err))
			}
			ended <- explain(cmd, err)
		}()
		t.onEnd(func() error {
			if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
				return cmp.Or(<-ended, err)
			}
			return <-ended
		})
		return nil
	})
	return cmd
}

func (i installation) command(args []string) *exec.Cmd {
	cmd := exec.CommandContext(i.trial.ctx, i.trial.plan.binary(), append([]string{"--config=config.yaml"}, args...)...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = i.dir, new(strings.Builder), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// explain adds the end of a command's log to its error, if it has one.
func explain(cmd *exec.Cmd, err error) error {
	if err == nil {
		return nil
	}
	log := fmt.Sprint(cmd.Stderr)
	return fmt.Errorf("worker %s: %w\n%s", strings.Join(cmd.Args[2:], " "), err, log[max(0, len(log)-1000):])
}
