//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// A host is a supervisor or a producer, with a config and a way to the database of its own.
type host struct {
	campaign *campaign
	name     string
	proxy    *testenv.Proxy // nil on SQLite

	// A fault holds one of these while it has its way with the leader or the proxy.
	leaderTurn, proxyTurn sync.Mutex

	leader atomic.Pointer[leader]
	mu     sync.Mutex
	known  map[int]*os.Process // the children of its leaders, which may outlive them
}

// A leader is the process that the campaign starts on a host.
type leader struct {
	*os.Process
	expected atomic.Bool // its exit is
	exited   chan struct{}
}

func (c *campaign) newHost(name string) (*host, error) {
	h := &host{campaign: c, name: name, known: map[int]*os.Process{}}
	dsn, proxy, err := c.db.newRoute()
	if err != nil {
		return nil, err
	}
	h.proxy = proxy
	if err := os.Mkdir(c.path(name), 0o755); err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, configFormat, dsn, c.lease, maxRetries, retryDelay)
	return h, os.WriteFile(filepath.Join(c.path(name), "config.yaml"), config, 0o644)
}

func (h *host) command(ctx context.Context, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, h.campaign.releases.program(role), args...)
	cmd.Dir, cmd.Env = h.campaign.path(h.name), rig.Environ()
	cmd.Stdout, cmd.Stderr = h.campaign.recorder.log, h.campaign.recorder.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// start fails the campaign if the process ends unasked: no outage may stop it for good.
func (h *host) start(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	l := &leader{Process: cmd.Process, exited: make(chan struct{})}
	h.leader.Store(l)
	go func() {
		defer close(l.exited)
		if _ = cmd.Wait(); !l.expected.Load() {
			h.campaign.fail(fmt.Errorf("%v on %s ended by itself: %s", cmd.Args, h.name, cmd.ProcessState))
		}
	}()
	return nil
}

func (h *host) current() *leader { return h.leader.Load() }

func (h *host) stop(ctx context.Context) error {
	h.current().expected.Store(true)
	if err := h.current().Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return h.awaitExit(ctx)
}

func (h *host) awaitExit(ctx context.Context) error {
	return await(ctx, h.name+" to stop", func() bool {
		select {
		case <-h.current().exited:
			return true
		default:
			return false
		}
	})
}

// kill ends the leader alone, and keeps track of its orphans.
func (h *host) kill() {
	l := h.current()
	l.expected.Store(true)
	if l.Signal(syscall.SIGSTOP) == nil { // so that it starts none after we have looked
		h.workers()
		_ = l.Kill()
	}
	<-l.exited
}

// children returns the pids of the leader's live children.
func (h *host) children() (pids []int) {
	all, _ := procfs.AllProcs() // without /proc, whoever waits for a child gives up
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == h.current().Pid && stat.State != "Z" {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// workers returns the live children of this leader and of those before it.
func (h *host) workers() (alive []*os.Process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, pid := range h.children() {
		if h.known[pid] == nil {
			h.known[pid], _ = os.FindProcess(pid) // never fails here, and holds on to this very process
		}
	}
	for _, pid := range slices.Sorted(maps.Keys(h.known)) {
		if p := h.known[pid]; p.Signal(syscall.Signal(0)) == nil && rig.Alive(pid) {
			alive = append(alive, p)
		} else {
			delete(h.known, pid)
		}
	}
	return alive
}

func (h *host) close() {
	if h.current() != nil {
		h.kill()
		for _, worker := range h.workers() {
			_ = worker.Kill() // it may have left meanwhile
		}
	}
}
