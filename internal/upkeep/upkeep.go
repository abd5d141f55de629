// Package upkeep is the work that belongs to no message: schedules, expiry and
// pruning. It has no leader. Every consumer and supervisor runs all of it, and
// the database sorts them out.
package upkeep

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/messenger/messenger/transport/sqlqueue"
)

const (
	// firstPassPatience keeps a database that is away from holding up a worker's start.
	firstPassPatience = 2 * time.Second
	// retryPause is the longest wait after a failure.
	retryPause = time.Second
	// backlogPause follows a step that may have left work for its next call.
	backlogPause = 500 * time.Millisecond
	// choreShare bounds the time spent on a slow chore to one part in this many, with
	// pauses of up to longestPause. Under an old snapshot, PostgreSQL's scans
	// pass every row that has been deleted since, and so get ever slower.
	choreShare   = 20
	longestPause = time.Minute
)

// A Chore is one kind of upkeep. It must be safe to run in many processes at once.
type Chore struct {
	Name  string // follows "cannot" in the log
	Every time.Duration
	// AtStart puts it in the first pass, for workers too short-lived to get round to it.
	AtStart bool
	// Do may return a positive time, to run again sooner than Every. If it does
	// not, and keeps being slow, it runs less often than that.
	Do func(context.Context) (again time.Duration, err error)
}

// Chores lists the upkeep of a store and its schedules.
func Chores(store *sqlqueue.Store, schedules []*Schedule, log *slog.Logger) []Chore {
	chores := []Chore{
		{Name: "expire messages", Every: time.Second, AtStart: true, Do: step(expiring(store, log))},
		{Name: "finish cancelling messages", Every: 2 * time.Second, Do: step(store.FinishCancels)},
		{Name: "repair keys", Every: 5 * time.Second, Do: step(store.RepairKeys)},
		{Name: "prune handled messages", Every: 5 * time.Second, Do: step(store.PruneHandled)},
		{Name: "prune locks, rates and idempotency keys", Every: 30 * time.Second, Do: step(store.PruneCoordination)},
		{Name: "prune counters", Every: 5 * time.Minute, Do: step(store.PruneCounters)},
	}
	for _, s := range schedules { // each on its own, so that one whose store is away holds up no other
		chores = append(chores, s.chore(log))
	}
	return chores
}

// step makes a chore's Do of a function that counts the rows it has dealt with.
func step[Count int | int64](do func(context.Context) (Count, error)) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (again time.Duration, err error) {
		count, err := do(ctx)
		if count >= sqlqueue.BatchSize {
			again = backlogPause
		}
		return again, err
	}
}

func expiring(store *sqlqueue.Store, log *slog.Logger) func(context.Context) (int64, error) {
	return func(ctx context.Context) (int64, error) {
		expired, err := store.Expire(ctx)
		if expired != (sqlqueue.Expired{}) {
			log.Info("messages expired", "moved", expired.Moved, "dead", expired.Dead)
		}
		return expired.Moved + expired.Dead, err
	}
}

// A Loop runs chores. No error ends it.
type Loop struct {
	log    *slog.Logger
	chores []*running
}

type running struct {
	Chore
	due     time.Time
	took    time.Duration // the last time
	failing bool
}

// New returns a loop that is yet to be run.
func New(log *slog.Logger, chores ...Chore) *Loop {
	l := &Loop{log: log}
	for _, chore := range chores {
		r := &running{Chore: chore, due: time.Now()}
		if !chore.AtStart { // at random, so that a fleet of short-lived workers does its share
			r.due = r.due.Add(rand.N(chore.Every))
		}
		l.chores = append(l.chores, r)
	}
	return l
}

// FirstPass does the chores that are due at the start, so that a worker which
// stops when its queues are empty sees their results. It is optional, and comes before [Loop.Run].
func (l *Loop) FirstPass(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstPassPatience)
	defer cancel()
	for _, chore := range l.chores {
		if chore.AtStart && ctx.Err() == nil {
			l.do(ctx, chore)
		}
	}
}

// Run returns nil once ctx has ended and the chores have.
func (l *Loop) Run(ctx context.Context) error {
	var all sync.WaitGroup
	for _, chore := range l.chores {
		all.Go(func() {
			for ctx.Err() == nil {
				select {
				case <-time.After(time.Until(chore.due)):
					l.do(ctx, chore)
				case <-ctx.Done():
				}
			}
		})
	}
	all.Wait()
	return nil
}

// do logs only the first of a run of failures.
func (l *Loop) do(ctx context.Context, chore *running) {
	began := time.Now()
	again, err := chore.Do(ctx)
	took := time.Since(began)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		again = retryPause
		if !chore.failing {
			l.log.Warn("cannot "+chore.Name+"; trying again", "error", err)
		}
	}
	chore.due = time.Now().Add(chore.pause(again, took))
	chore.took, chore.failing = took, err != nil
}

// pause goes by the quicker of the last two runs, since one may be only a hiccup.
func (r *running) pause(asked, took time.Duration) time.Duration {
	if asked > 0 {
		return min(asked, r.Every)
	}
	return max(r.Every, min(min(took, r.took)*choreShare, longestPause))
}
