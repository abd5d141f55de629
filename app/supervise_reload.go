package app

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/supervisor"
)

func (s *Supervisor) reload(ctx context.Context) ([]supervisor.Pool, error) {
	snapshot, err := s.options.NextConfig(ctx)
	if err != nil {
		return nil, err
	}
	c, err := config.FromSnapshot(snapshot)
	if err != nil {
		return nil, err
	}
	if old := s.home.Config; c.Database != old.Database || c.Schema != old.Schema {
		return nil, errors.New("the database or its schema has changed, which a reload cannot follow; restart the supervisor")
	}
	pools, err := supervisedPools(c, snapshot, s.options)
	if err == nil && !bytes.Equal(snapshot, s.snapshot) {
		s.adopt(ctx, c, snapshot)
	}
	return pools, err
}

// adopt cannot refuse the reload: the new binary has passed the config, and this one may be older.
func (s *Supervisor) adopt(ctx context.Context, c *config.Config, snapshot []byte) {
	next, err := s.options.Open(ctx, c)
	if err != nil {
		s.home.Logger.Warn("the workers get the new config, but the supervisor's own jobs keep the old; restart it", "error", err)
		return
	}
	select {
	case s.reloaded <- next:
		s.snapshot = snapshot
	case <-ctx.Done():
		s.retire(next)
	}
}

// follow runs the background jobs of one app after another, never two at once,
// so that a removed schedule stops and a port is free for its next listener.
func (s *Supervisor) follow(ctx context.Context) {
	for a := s.home; a != nil; {
		stop := a.startJobs(ctx, slices.Concat(s.commandLeases(a), a.alertJobs(), []Job{a.superviseUpkeep})...)
		var next *App
		select {
		case next = <-s.reloaded:
			s.current.Store(next)
		case <-ctx.Done():
		}
		stop()
		s.retire(a)
		a = next
	}
}

func (s *Supervisor) retire(a *App) {
	if a == s.home { // the caller's to close
		return
	}
	if err := a.Close(); err != nil {
		s.home.Logger.Warn("cannot close the stores of an earlier config", "error", err)
	}
}
