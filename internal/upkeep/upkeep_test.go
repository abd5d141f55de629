package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/internal/timing"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// host returns one host's view of a schedule, routed to the database and to another store.
func host(t *testing.T, dsn, cron string, other transport.Store) *Schedule {
	store, err := sqlqueue.Open(dsn, sqlqueue.Options{Log: quiet})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	route := []string{"async"}
	if other != nil {
		route = append(route, "other")
	}
	bus, err := messenger.New(messenger.Options{
		Transports: []messenger.Transport{{Name: "async", Store: store}, {Name: "other", Store: other}},
		Routes:     []messenger.Route{{Type: "report", Transports: route}},
	})
	must(t, err)
	ticks, err := timing.Parse(cron, 0, "")
	must(t, err)
	return &Schedule{Name: "report", Timing: ticks, Message: messenger.Raw{Type: "report"}, Bus: bus, Store: store}
}

// beganYearsAgo leaves the schedule with ticks that it has missed.
func beganYearsAgo(t *testing.T, s *Schedule) {
	state, err := s.State(t.Context())
	must(t, err)
	state.Now = state.Now.AddDate(-3, 0, 0)
	must(t, s.Store.BeginSchedule(t.Context(), state))
}

func lookTogether(t *testing.T, hosts ...*Schedule) {
	var all sync.WaitGroup
	for _, s := range hosts {
		all.Go(func() {
			for range 3 {
				if _, err := s.look(t.Context(), quiet); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func wantWaiting(t *testing.T, store transport.Store, queue string, want int64) {
	t.Helper()
	depths, err := store.Depth(t.Context(), []string{queue})
	must(t, err)
	if got := depths[0].Due + depths[0].Blocked; got != want {
		t.Errorf("%s holds %d messages; want %d", queue, got, want)
	}
}

func TestMissedTicksRunOnceAmongHostsOfTwoVersions(t *testing.T) {
	t.Parallel()
	for name, newOther := range map[string]func() transport.Store{
		"database":      func() transport.Store { return nil },
		"another store": func() transport.Store { return memory.New(memory.Options{}) },
	} {
		t.Run(name, func(t *testing.T) {
			testenv.EachDatabase(t, func(t *testing.T, dsn string) {
				other := newOther()
				var hosts []*Schedule
				for _, cron := range []string{"@yearly", "@yearly", "0 0 1 7 *", "0 0 1 7 *"} {
					hosts = append(hosts, host(t, dsn, cron, other))
					beganYearsAgo(t, hosts[len(hosts)-1])
				}
				lookTogether(t, hosts...)
				wantWaiting(t, hosts[0].Store, "async", 1)
				if other != nil {
					wantWaiting(t, other, "other", 1)
				}
			})
		})
	}
}

func TestANewOrChangedScheduleDoesNotFireForThePast(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		beganYearsAgo(t, host(t, dsn, "0 0 1 7 *", nil))
		changed, fresh := host(t, dsn, "@yearly", nil), host(t, dsn, "@yearly", nil)
		fresh.Name = "fresh"
		lookTogether(t, changed, fresh)
		wantWaiting(t, fresh.Store, "async", 0)
	})
}

func TestATickWhoseDispatchFailsIsStillOwed(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		broken := host(t, dsn, "@yearly", nil)
		broken.Bus.UseOnDispatch(func(next messenger.DispatchFunc) messenger.DispatchFunc {
			return func(ctx context.Context, all []*messenger.Envelope) error {
				return errors.Join(next(ctx, all), errors.New("refused"))
			}
		})
		beganYearsAgo(t, broken)
		if _, err := broken.look(t.Context(), quiet); err == nil {
			t.Error("the failure went unreported")
		}
		wantWaiting(t, broken.Store, "async", 0)
		lookTogether(t, host(t, dsn, "@yearly", nil))
		wantWaiting(t, broken.Store, "async", 1)
	})
}

func TestAFailingChoreGoesOnAndIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		runs := 0
		loop := New(slog.New(slog.NewTextHandler(&log, nil)), Chore{
			Name: "sweep", Every: time.Minute, AtStart: true,
			Do: func(context.Context) (time.Duration, error) { runs++; return 0, errors.New("no broom") },
		})
		if loop.FirstPass(t.Context()); runs != 1 {
			t.Errorf("the first pass ran it %d times", runs)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 9*retryPause+retryPause/2)
		defer cancel()
		must(t, loop.Run(ctx))
		if runs != 10 || strings.Count(log.String(), "cannot sweep") != 1 {
			t.Errorf("%d runs, and the log is %q", runs, log.String())
		}
	})
}

func TestASlowChoreRunsLessOftenUnlessItHasABacklog(t *testing.T) {
	for rows, want := range map[int]int{0: 4, sqlqueue.BatchSize: 40} {
		synctest.Test(t, func(t *testing.T) {
			runs := 0
			loop := New(slog.New(slog.DiscardHandler), Chore{
				Name: "sweep", Every: 500 * time.Millisecond, AtStart: true,
				Do: step(func(context.Context) (int, error) {
					runs++
					time.Sleep(time.Second)
					return rows, nil
				}),
			})
			ctx, cancel := context.WithTimeout(t.Context(), 59*time.Second)
			defer cancel()
			if must(t, loop.Run(ctx)); runs != want {
				t.Errorf("finding %d rows each time, it ran %d times; want %d", rows, runs, want)
			}
		})
	}
}
