package ops

import (
	"context"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/internal/upkeep"
)

// A Schedule is a recurring message, and how far it has come.
type Schedule struct {
	Name       string    `json:"name"`
	Timing     string    `json:"timing"`
	Type       string    `json:"type"`
	Transports []string  `json:"transports"`
	LastTick   time.Time `json:"last_tick,omitzero"`
	// NextTick is in the past while a tick is owed, as when no worker runs.
	NextTick time.Time `json:"next_tick,omitzero"`
}

// Schedules describes an app's schedules.
func (o *Ops) Schedules(ctx context.Context, schedules []*upkeep.Schedule) ([]Schedule, error) {
	listed := make([]Schedule, len(schedules))
	for i, s := range schedules {
		state, err := s.State(ctx)
		if err != nil {
			return nil, err
		}
		next := s.Timing.Next(state.Covered)
		listed[i] = Schedule{
			Name: s.Name, Timing: s.Timing.String(), Type: s.Message.MessageType(),
			LastTick: state.LastTick.In(next.Location()), NextTick: next,
		}
		for _, t := range s.Transports() {
			listed[i].Transports = append(listed[i].Transports, t.Name)
		}
	}
	return listed, nil
}

// RunSchedule dispatches the named schedule's message now, beside its ticks.
func (o *Ops) RunSchedule(ctx context.Context, schedules []*upkeep.Schedule, name string) ([]*messenger.Envelope, error) {
	var names []string
	for _, s := range schedules {
		if s.Name == name {
			return s.RunNow(ctx)
		}
		names = append(names, s.Name)
	}
	if len(names) == 0 {
		return nil, notFound("there are no schedules; add one under schedule in the config")
	}
	return nil, notFound("there is no schedule %.60q; %s", name, suggest.Hint(name, names))
}
