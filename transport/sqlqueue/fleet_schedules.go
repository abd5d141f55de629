package sqlqueue

import (
	"context"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A ScheduleState is how far a schedule has come. Its timing is any text that
// changes when its times do. Hosts that disagree on the timing share the rest,
// so neither undoes nor repeats what the other did.
type ScheduleState struct {
	Name, Timing string

	// Known says that [Store.BeginSchedule] was called for this timing.
	Known    bool
	LastTick time.Time // zero if there was none
	// Covered is the time up to which no tick is owed, and Now the database's.
	Covered, Now time.Time

	ticks int64
}

var (
	readSchedule = &statement{SQL: `
		SELECT t.since IS NOT NULL, coalesce(s.ticks, 0), coalesce(s.last_tick, 0),
		       greatest(coalesce(s.covered_until, 0), coalesce(t.since, seconds(now()))), seconds(now())
		FROM (SELECT @name::text AS name) AS wanted
		LEFT JOIN messenger_schedules AS s ON s.name = wanted.name
		LEFT JOIN messenger_timings AS t ON t.name = s.name AND t.timing = @timing`}

	addSchedule = &statement{SQL: `INSERT INTO messenger_schedules (name) VALUES (@name) ON CONFLICT DO NOTHING`}
	addTiming   = &statement{SQL: `
		INSERT INTO messenger_timings (name, timing, since) VALUES (@name, @timing, @read_at) ON CONFLICT DO NOTHING`}

	advanceSchedule = &statement{SQL: `
		UPDATE messenger_schedules SET ticks = ticks + 1, last_tick = @tick, covered_until = @read_at
		WHERE name = @name AND ticks = @ticks`}
)

// ReadSchedules fills in the states that have these names and timings.
func (s *Store) ReadSchedules(ctx context.Context, states ...*ScheduleState) error {
	steps := make([]step, len(states))
	for i, state := range states {
		steps[i] = readSchedule.With(state.args()).Each(state.scan)
	}
	return s.read(ctx, steps...)
}

func (state *ScheduleState) args() args {
	return args{"name": state.Name, "timing": state.Timing, "ticks": state.ticks, "read_at": sqldb.Seconds(state.Now)}
}

func (state *ScheduleState) scan(row sqldb.Row) error {
	var last, covered, now float64
	err := row.Scan(&state.Known, &state.ticks, &last, &covered, &now)
	state.LastTick, state.Covered, state.Now = time.Time{}, sqldb.Time(covered), sqldb.Time(now)
	if state.ticks > 0 {
		state.LastTick = sqldb.Time(last)
	}
	return err
}

// BeginSchedule makes ticks owed from the moment that state was read.
func (s *Store) BeginSchedule(ctx context.Context, state *ScheduleState) error {
	return s.run(ctx, addSchedule.With(state.args()), addTiming.With(state.args()))
}

// Tick records a tick together with what send stores, unless another was
// recorded since state was read. It reports whether this call won.
func (s *Store) Tick(ctx context.Context, state *ScheduleState, tick time.Time, send func(transport.Sender) error) (bool, error) {
	if err := s.Ready(ctx); err != nil {
		return false, err
	}
	var won int64
	a := state.args()
	a["tick"] = sqldb.Seconds(tick)
	err := s.db.Transact(ctx, func(tx sqldb.Runner) error {
		if err := tx.Run(ctx, boundIdle.With(nil), advanceSchedule.With(a).Count(&won)); err != nil || won == 0 {
			return err
		}
		return send(ownTx{tx})
	})
	if err != nil || won == 0 {
		return false, err
	}
	s.waker.wake("")
	return true, nil
}
