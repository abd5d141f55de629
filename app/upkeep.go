package app

import (
	"context"
	"slices"

	"github.com/messenger/messenger/internal/upkeep"
)

// beginUpkeep does a consumer's first pass, and returns the job that does the rest.
func (a *App) beginUpkeep(ctx context.Context) (Job, error) {
	schedules, err := a.Schedules()
	if err != nil {
		return nil, err
	}
	loop := a.upkeep(schedules)
	loop.FirstPass(ctx)
	return loop.Run, nil
}

// superviseUpkeep leaves the schedules from Go to the workers: a deploy replaces
// their binary, but not the supervisor's.
func (a *App) superviseUpkeep(ctx context.Context) error {
	schedules, err := a.Schedules()
	if err != nil {
		return err
	}
	fromGo := func(s *upkeep.Schedule) bool { return slices.Contains(a.schedules, s) }
	return a.upkeep(slices.DeleteFunc(schedules, fromGo)).Run(ctx)
}

func (a *App) upkeep(schedules []*upkeep.Schedule) *upkeep.Loop {
	if !a.NeedsDatabase() {
		return upkeep.New(a.Logger)
	}
	return upkeep.New(a.Logger, upkeep.Chores(a.Store, schedules, a.Logger)...)
}
