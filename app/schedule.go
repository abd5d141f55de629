package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/timing"
	"github.com/messenger/messenger/internal/upkeep"
)

// A Schedule dispatches a message at set times. Exactly one of Cron and Every is set.
type Schedule struct {
	Name     string
	Cron     string // five fields, or a word such as @daily
	Every    time.Duration
	Timezone string // defaults to UTC
	Message  messenger.Message
	// Transport takes the place of the message's route.
	Transport string
}

// Schedule adds a schedule to those of the config. Call it before [App.Consume].
// Each tick is dispatched once, however many hosts run it.
func (a *App) Schedule(s Schedule) error {
	if slices.ContainsFunc(a.schedules, func(other *upkeep.Schedule) bool { return other.Name == s.Name }) ||
		slices.ContainsFunc(a.Config.Schedules, func(other config.Schedule) bool { return other.Name == s.Name }) {
		return fmt.Errorf("two schedules are named %q; rename one", s.Name)
	}
	built, err := a.buildSchedule(s)
	if err != nil {
		return fmt.Errorf("schedule %.60q: %w", s.Name, err)
	}
	a.schedules = append(a.schedules, built)
	return nil
}

// Schedules returns the config's schedules and then those from Go, or why some cannot run.
func (a *App) Schedules() ([]*upkeep.Schedule, error) {
	var (
		all  []*upkeep.Schedule
		errs []error
	)
	for _, s := range a.Config.Schedules {
		if err := s.Unresolved.Err(); err != nil {
			errs = append(errs, err)
			continue
		}
		built, err := a.buildSchedule(Schedule{
			Name: s.Name, Cron: s.Cron, Every: s.Every, Timezone: s.Timezone,
			Message: messenger.Raw{Type: s.Type, Body: s.Body}, Transport: s.Transport,
		})
		if err != nil {
			errs = append(errs, config.Problem{File: a.Config.Path, Setting: "schedule." + s.Name, Message: err.Error()})
			continue
		}
		all = append(all, built)
	}
	return append(all, a.schedules...), errors.Join(errs...)
}

func (a *App) buildSchedule(s Schedule) (*upkeep.Schedule, error) {
	ticks, err := timing.Parse(s.Cron, s.Every, s.Timezone)
	if err != nil {
		return nil, err
	}
	built := &upkeep.Schedule{Name: s.Name, Timing: ticks, Message: s.Message, Transport: s.Transport, Bus: a.Bus, Store: a.Store}
	return built, built.Check()
}

// TickFrom tells a handler the time for which a schedule dispatched its message.
func TickFrom(ctx context.Context) (tick time.Time, ok bool) {
	e := messenger.EnvelopeFrom(ctx)
	if e == nil {
		return time.Time{}, false
	}
	tick, err := time.Parse(time.RFC3339, e.Header(upkeep.TickHeader))
	return tick, err == nil
}
