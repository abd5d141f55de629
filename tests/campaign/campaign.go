//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/tests/campaign/checker"
)

const (
	postgres = "postgres"
	sqlite   = "sqlite"

	// defaultLease is short, yet a busy machine does not make a worker miss it.
	defaultLease = 4 * time.Second
	// patience bounds every wait for the system to get anywhere at all.
	patience = time.Minute
	poll     = 10 * time.Millisecond
)

type options struct {
	database         string
	seed             uint64
	messages, faults int
	lease            time.Duration
	only             []string // kinds of fault; none means all

	program string // a build of this package
	dir     string // empty, for the campaign's files
}

// A campaign is two hosts with a supervisor each and two with a producer, on one database.
type campaign struct {
	options
	// fail ends the campaign early.
	fail context.CancelCauseFunc

	recorder               *recorder
	db                     *database
	supervisors, producers []*host
	feed                   feed
	releases               releases
	frozen                 sync.Map // of pid
}

// run returns no report if the campaign could not be brought to its end.
func run(ctx context.Context, o options) (*checker.Report, error) {
	plan, err := planFaults(o)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	c := &campaign{options: o, fail: fail}
	if c.recorder, err = startRecorder(o.dir); err != nil {
		return nil, err
	}
	tables, err := c.conduct(ctx, plan)
	if err := errors.Join(err, c.recorder.close()); err != nil {
		return nil, err
	}
	entries, err := os.Open(c.path(journalFile))
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	return checker.Check(checker.Rules{Lease: o.lease, MaxRetries: maxRetries, RetryDelay: retryDelay}, entries, tables)
}

func (c *campaign) conduct(ctx context.Context, plan []*strike) (tables checker.Tables, err error) {
	if c.db, err = openDatabase(c.database, c.dir); err != nil {
		return tables, err
	}
	defer func() {
		for _, h := range c.hosts() {
			h.close()
		}
		err = errors.Join(err, c.db.close())
	}()
	for _, step := range []func(context.Context) error{
		c.install,
		c.start,
		func(ctx context.Context) error { return c.inject(ctx, plan) },
		c.stopProducers,
		c.drain,
		c.stopSupervisors,
	} {
		if err := step(ctx); err != nil || ctx.Err() != nil {
			return tables, errors.Join(err, context.Cause(ctx))
		}
	}
	return checker.ReadTables(ctx, c.db.pool.Load())
}

func (c *campaign) install(ctx context.Context) error {
	c.releases.dir = c.dir
	if err := c.releases.install(ctx, c.program); err != nil {
		return err
	}
	for _, name := range []string{"a", "b"} {
		supervisor, err := c.newHost("workers-" + name)
		if err != nil {
			return err
		}
		c.supervisors = append(c.supervisors, supervisor)
		producer, err := c.newHost("producer-" + name)
		if err != nil {
			return err
		}
		c.producers = append(c.producers, producer)
	}
	if err := c.supervisors[0].command(ctx, appRole, "migrate").Run(); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	_, err := c.db.pool.Load().ExecContext(ctx, checker.Schema)
	return err
}

func (c *campaign) start(ctx context.Context) error {
	go c.watchBacklog(ctx)
	for i := range c.supervisors {
		if err := errors.Join(c.startSupervisor(ctx, c.supervisors[i]), c.startProducer(ctx, c.producers[i])); err != nil {
			return err
		}
	}
	return nil
}

func (c *campaign) startSupervisor(ctx context.Context, h *host) error {
	if err := h.start(h.command(context.WithoutCancel(ctx), appRole, "supervise")); err != nil {
		return err
	}
	// Before it has workers it may not listen for signals.
	return await(ctx, "a supervisor to start its workers", func() bool { return len(h.children()) > 0 })
}

func (c *campaign) stopProducers(ctx context.Context) error {
	if err := c.feed.awaitAccepted(ctx, c.messages); err != nil {
		return err
	}
	c.feed.over.Store(true)
	for _, h := range c.producers {
		if err := h.awaitExit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// drain leaves what will not drain for the checker to find.
func (c *campaign) drain(ctx context.Context) error {
	for before, since := -1, time.Now(); time.Since(since) < 10*c.lease && clock.Sleep(ctx, 10*poll); {
		switch left, err := c.db.backlog(ctx); {
		case err != nil: // a connection that a fault broke
		case left == 0:
			return nil
		case left != before:
			before, since = left, time.Now()
		}
	}
	return nil
}

func (c *campaign) stopSupervisors(ctx context.Context) error {
	for _, h := range c.supervisors {
		if err := h.stop(ctx); err != nil {
			return err
		}
	}
	return await(ctx, "the workers of killed supervisors to leave", func() bool { return len(c.workers()) == 0 })
}

func (c *campaign) hosts() []*host { return slices.Concat(c.supervisors, c.producers) }

func (c *campaign) workers() (all []*os.Process) {
	for _, h := range c.supervisors {
		all = append(all, h.workers()...)
	}
	return all
}

func (c *campaign) path(name string) string { return filepath.Join(c.dir, name) }

func await(ctx context.Context, what string, done func() bool) error {
	for began := time.Now(); !done(); {
		if time.Since(began) > patience {
			return fmt.Errorf("gave up waiting for %s", what)
		}
		if !clock.Sleep(ctx, poll) {
			return context.Cause(ctx)
		}
	}
	return nil
}
