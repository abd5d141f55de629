package upkeep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/timing"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// The headers of a scheduled message.
const (
	NameHeader = "Schedule-Name"
	TickHeader = "Schedule-Tick" // RFC 3339, in the schedule's time zone
)

// lookEvery bounds a schedule's sleep, since clocks are set and hosts are suspended.
const lookEvery = 30 * time.Second

// A Schedule dispatches a message at each tick, once however many hosts run it.
type Schedule struct {
	Name    string
	Timing  timing.Timing
	Message messenger.Message
	// Transport takes the place of the message's route, if it is set.
	Transport string

	Bus   *messenger.Bus
	Store *sqlqueue.Store // keeps the ticks
}

// Check reports why the schedule's message could not be dispatched.
func (s *Schedule) Check() error {
	switch {
	case s.Name == "" || !transport.IsText([]byte(s.Name)):
		return errors.New("its name is empty or not text; give it one")
	case s.Message == nil:
		return errors.New("it has no message; give it one")
	case s.Transport != "" && len(s.Transports()) == 0:
		return fmt.Errorf("there is no transport %.60q; name one of the config's", s.Transport)
	case len(s.Transports()) == 0:
		return fmt.Errorf("the type %.60q has no route; add one under routing in the config, or name a transport", s.Message.MessageType())
	}
	for _, t := range s.Transports() {
		if _, inMemory := t.Store.(*memory.Store); inMemory || t.Store == nil {
			return fmt.Errorf("transport %q is sync:// or in-memory://; send it to a transport that stores messages", t.Name)
		}
		if err := s.Bus.Check(s.envelope(t, time.Now())); err != nil {
			return err
		}
	}
	return nil
}

// Transports returns those that get a copy of each tick.
func (s *Schedule) Transports() []*messenger.Transport {
	if s.Transport == "" {
		return s.Bus.Route(s.Message.MessageType())
	}
	if t, ok := s.Bus.Transport(s.Transport); ok {
		return []*messenger.Transport{t}
	}
	return nil
}

// State reads how far the schedule has come. It changes nothing.
func (s *Schedule) State(ctx context.Context) (*sqlqueue.ScheduleState, error) {
	state := &sqlqueue.ScheduleState{Name: s.Name, Timing: s.Timing.String()}
	return state, s.Store.ReadSchedules(ctx, state)
}

// RunNow dispatches the message once more, and leaves the ticks as they are.
func (s *Schedule) RunNow(ctx context.Context) ([]*messenger.Envelope, error) {
	here, elsewhere := s.envelopes(time.Now().Truncate(time.Second).In(s.Timing.Zone()))
	return messenger.DispatchAll(ctx, s.Bus, append(here, elsewhere...))
}

func (s *Schedule) chore(log *slog.Logger) Chore {
	do := func(ctx context.Context) (time.Duration, error) { return s.look(ctx, log) }
	return Chore{Name: fmt.Sprintf("run the schedule %q", s.Name), Every: lookEvery, AtStart: true, Do: do}
}

// look dispatches the latest tick that is owed, and returns when to look again.
func (s *Schedule) look(ctx context.Context, log *slog.Logger) (again time.Duration, err error) {
	state, err := s.State(ctx)
	if err != nil {
		return 0, err
	}
	read := time.Now()
	if !state.Known {
		err = s.Store.BeginSchedule(ctx, state)
	} else if tick := s.Timing.Latest(state.Covered, state.Now); !tick.IsZero() {
		var won bool
		if won, err = s.dispatch(ctx, state, tick); won {
			log.Info("dispatched a scheduled message", "schedule", s.Name, "tick", tick.Format(time.RFC3339Nano))
		} else {
			again = retryPause // another host is at it, and may yet fail
		}
	}
	if next := s.Timing.Next(state.Now); !next.IsZero() {
		if untilNext := max(next.Sub(state.Now)-time.Since(read), time.Millisecond); again == 0 || untilNext < again {
			again = untilNext
		}
	}
	return again, err
}

// dispatch sends to other stores first, and so at least once. The lock keeps
// all the hosts from doing that together.
func (s *Schedule) dispatch(ctx context.Context, state *sqlqueue.ScheduleState, tick time.Time) (won bool, err error) {
	here, elsewhere := s.envelopes(tick)
	record := func(ctx context.Context) (err error) {
		won, err = s.Store.Tick(ctx, state, tick, func(sender transport.Sender) error {
			_, err := messenger.DispatchAll(ctx, s.Bus, here, &tickTransaction{sender})
			return err
		})
		return err
	}
	if len(elsewhere) == 0 {
		err = record(ctx)
		return won, err
	}
	_, err = s.Store.Lock(ctx, s.key(), 0, func(ctx context.Context) error {
		if fresh, err := s.State(ctx); err != nil || !fresh.LastTick.Equal(state.LastTick) {
			return err
		}
		if _, err := messenger.DispatchAll(ctx, s.Bus, elsewhere); err != nil {
			return err
		}
		return record(ctx)
	})
	return won, err
}

// envelopes returns a tick's copies for the database, and those for other stores.
func (s *Schedule) envelopes(tick time.Time) (here, elsewhere []*messenger.Envelope) {
	for _, t := range s.Transports() {
		if t.Store == s.Store {
			here = append(here, s.envelope(t, tick))
		} else {
			elsewhere = append(elsewhere, s.envelope(t, tick))
		}
	}
	return here, elsewhere
}

// envelope adds a key, so that runs never overlap and only the latest tick waits behind one.
func (s *Schedule) envelope(to *messenger.Transport, tick time.Time) *messenger.Envelope {
	e := messenger.Wrap(s.Message, messenger.To(to.Name),
		messenger.Header(NameHeader, s.Name), messenger.Header(TickHeader, tick.Format(time.RFC3339Nano)))
	if e.Key() == "" && to.Store.Abilities().Has(transport.Keys) {
		e.Stamp(messenger.LatestOnly(s.key()))
	}
	return e
}

func (s *Schedule) key() string { return transport.CleanText("schedule:"+s.Name, transport.MaxName) }

// A tickTransaction is the one that records a tick, as a stamp.
type tickTransaction struct{ sender transport.Sender }

func (*tickTransaction) StampName() string { return "transaction" }
func (*tickTransaction) Local()            {}

func (t *tickTransaction) Join(transport.Store) (transport.Sender, error) { return t.sender, nil }
