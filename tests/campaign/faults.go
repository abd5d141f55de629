//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/tests/campaign/journal"
)

// A fault is one kind of thing that goes wrong. It undoes itself before it returns.
type fault struct {
	name     string
	database string // empty means both
	weight   int
	inject   func(*strike, context.Context) error
}

var faults = []fault{
	{"kill-worker", "", 20, (*strike).killWorker},
	{"freeze-worker", "", 12, (*strike).freezeWorker},
	{"kill-supervisor", "", 5, (*strike).killSupervisor},
	{"freeze-supervisor", "", 5, (*strike).freezeSupervisor},
	{"kill-host", "", 4, (*strike).killHost},
	{"kill-producer", "", 5, (*strike).killProducer},
	{"deploy-stop-workers", "", 4, (*strike).deployByStopWorkers},
	{"deploy-reload", "", 4, (*strike).deployByReload},
	{"deploy-restart", "", 4, (*strike).deployByRestart},
	{"crash-database", postgres, 3, (*strike).crashDatabase},
	{"promote-standby", postgres, 2, (*strike).promoteStandby},
	{"terminate-backends", postgres, 6, (*strike).terminateBackends},
	{"exhaust-connections", postgres, 3, (*strike).exhaustConnections},
	{"cut-connections", postgres, 7, (*strike).cutConnections},
	{"lose-reply", postgres, 7, (*strike).loseReply},
	{"half-open", postgres, 5, (*strike).leaveHalfOpen},
	{"partition", postgres, 4, (*strike).partition},
	{"file-cannot-grow", sqlite, 7, (*strike).limitFileSize},
}

const (
	// faultsAtOnce is how many may overlap.
	faultsAtOnce = 5
	// mostApart is the longest wait for the next fault, if the messages keep up.
	mostApart = 800 * time.Millisecond
)

// A strike is one injection of a fault.
type strike struct {
	*campaign
	fault  fault
	number int
	random *rand.Rand
}

func faultsOn(database string) []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.database != "" && f.database != database })
}

// planFaults has each kind once before it has any twice, and then shuffles them.
func planFaults(o options) ([]*strike, error) {
	if o.database != postgres && o.database != sqlite {
		return nil, fmt.Errorf("there is no database %q; give postgres or sqlite", o.database)
	}
	if o.messages < 1 || o.faults < 1 || o.lease < time.Second {
		return nil, errors.New("give at least one message, one fault and a lease of a second")
	}
	kinds := faultsOn(o.database)
	for _, name := range o.only {
		if !slices.ContainsFunc(kinds, func(f fault) bool { return f.name == name }) {
			return nil, fmt.Errorf("there is no fault %q on %s; docs/guarantees.md lists them", name, o.database)
		}
	}
	kinds = slices.DeleteFunc(kinds, func(f fault) bool { return o.only != nil && !slices.Contains(o.only, f.name) })

	random := rand.New(rand.NewPCG(o.seed, 0))
	plan := make([]*strike, o.faults)
	for i := range plan {
		plan[i] = &strike{number: i, random: rand.New(rand.NewPCG(random.Uint64(), 0))}
		if plan[i].fault = weighted(random, kinds, func(f fault) int { return f.weight }); i < len(kinds) {
			plan[i].fault = kinds[i]
		}
	}
	random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	return plan, nil
}

// inject spreads the messages evenly among the faults. Neither gets far ahead of the other.
func (c *campaign) inject(ctx context.Context, plan []*strike) error {
	var striking sync.WaitGroup
	defer striking.Wait()
	room := make(chan struct{}, faultsAtOnce)
	share := func(faults int) int { return c.messages * faults / (len(plan) + 1) }
	for i, s := range plan {
		c.feed.release(ctx, share(i+1), between(s.random, mostApart/10, mostApart))
		if err := c.feed.awaitAccepted(ctx, share(i+1-2*faultsAtOnce)); err != nil || ctx.Err() != nil {
			return err
		}
		room <- struct{}{}
		striking.Go(func() {
			defer func() { <-room }()
			s.campaign = c
			if err := s.fault.inject(s, ctx); err != nil {
				c.fail(fmt.Errorf("%s: %w", s.fault.name, err))
			}
		})
	}
	c.feed.release(ctx, c.messages, mostApart)
	return nil
}

// note records what the strike has done since from. The entry gives its kind and whom it hit.
func (s *strike) note(from journal.Time, e journal.Entry) error {
	e.Fault, e.Number, e.At, e.Until = s.fault.name, s.number, from, journal.Now()
	return journal.Write(s.recorder.journal, e)
}

// linger lets a fault last: as often well within a lease as beyond it.
func (s *strike) linger(ctx context.Context) {
	if s.random.IntN(2) == 0 {
		clock.Sleep(ctx, between(s.random, s.lease/40, s.lease/5))
	} else {
		clock.Sleep(ctx, between(s.random, s.lease, s.lease*3/2))
	}
}

func (s *strike) oneOf(hosts []*host) *host { return hosts[s.random.IntN(len(hosts))] }
