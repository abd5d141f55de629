package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A child is one process of a contender. It takes one request at a time, and
// leaves its failures with its trial.
type child struct {
	trial    *trial
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

// start runs a process of the contender, and waits until it has opened dsn.
func (t *trial) start(dsn string) *child {
	c := &child{trial: t}
	t.step(func() error {
		if err := c.launch(dsn); err != nil {
			return err
		}
		t.children++
		t.onEnd(c.stop)
		return c.read(&reply{})
	})
	return c
}

func (c *child) launch(dsn string) (err error) {
	t := c.trial
	command := t.contender.command
	if command == nil {
		command = []string{"/proc/self/exe"}
	}
	c.cmd = exec.CommandContext(t.ctx, command[0], command[1:]...)
	variation, err := json.Marshal(t.variation)
	if err != nil {
		return err
	}
	c.cmd.Env = append(os.Environ(), contenderVariable+"="+t.contender.name, dsnVariable+"="+dsn, variationVariable+"="+string(variation))
	if t.plan.profiles != "" {
		name := fmt.Sprintf("%s-%s-%d.prof", t.workload, t.contender, t.children)
		c.cmd.Env = append(c.cmd.Env, profileVariable+"="+filepath.Join(t.plan.profiles, name))
	}
	c.cmd.Stderr = os.Stderr
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // safe, as the parent never ends a thread
	if c.requests, err = c.cmd.StdinPipe(); err != nil {
		return err
	}
	replies, err := c.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	c.replies = json.NewDecoder(replies)
	return c.cmd.Start()
}

func (c *child) stop() error { return errors.Join(c.requests.Close(), c.cmd.Wait()) }

func (c *child) ask(r request) (answer reply) {
	c.trial.step(func() error {
		if err := json.NewEncoder(c.requests).Encode(r); err != nil {
			return err
		}
		return c.read(&answer)
	})
	return answer
}

func (c *child) read(answer *reply) error {
	if err := c.replies.Decode(answer); err != nil {
		return fmt.Errorf("its process did not answer: %w", cmp.Or(c.trial.ctx.Err(), err))
	}
	return nil
}

// dispatch returns how long it took until the last message was committed.
func (c *child) dispatch(l load) time.Duration {
	l.Bytes, l.Callers = cmp.Or(l.Bytes, 100), cmp.Or(l.Callers, 1)
	start := time.Now()
	c.ask(request{Dispatch: &l})
	return time.Since(start)
}

func (c *child) consume(h handling) { c.ask(request{Consume: &h}) }

// await waits until this process has handled count messages in all.
func (c *child) await(count int) reply {
	r := c.ask(request{Await: &count})
	c.trial.require(r.Violations == 0, "%d messages overlapped or overtook others of their key", r.Violations)
	return r
}

func (c *child) pending() int { return c.ask(request{Pending: true}).Count }

// expectPending fails the trial unless the store holds exactly count messages.
func (c *child) expectPending(count int) {
	got := c.pending()
	c.trial.require(got == count, "the store holds %d messages, not %d", got, count)
}

// awaitEmpty returns when the store was first seen with every message done.
func (c *child) awaitEmpty() time.Time {
	return c.trial.until(2*time.Millisecond, func() bool { return c.pending() == 0 })
}

func (c *child) peakMegabytes() float64 { return c.trial.memory(c.cmd).peak }
