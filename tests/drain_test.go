package tests_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/tests/internal/rig"
)

func TestRecycledWorkersHandleEachMessageExactlyOnce(t *testing.T) {
	messages, limit := rig.Size(4000, 200_000), rig.Size(250, 5000)
	config := oneTransport + fmt.Sprintf("pools: {main: {consume: [async], processes: 4, limit: %d}}", limit)
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.DispatchMany(messages, rig.Job{Name: "a"})
		began := time.Now()
		supervisor := s.Start("supervise")
		s.AwaitRuns(messages / 2)
		t.Logf("%swith %d left", s.Must("stop-workers").Stdout, s.Backlog())
		s.Drain()
		t.Logf("%d messages in %s", messages, time.Since(began).Round(time.Millisecond))
		supervisor.Stop()

		if runs := runsByNumber(s, "a", messages); slices.Min(runs) != 1 || slices.Max(runs) != 1 {
			t.Errorf("each ran between %d and %d times", slices.Min(runs), slices.Max(runs))
		}
		byProcess := map[int]int{}
		for _, e := range s.Journal().Of(rig.Started, "a") {
			if byProcess[e.PID]++; byProcess[e.PID] > limit {
				t.Fatalf("worker %d went past its limit", e.PID)
			}
		}
		wantNoDeadLetter(t, s)
	})
}

func TestWorkersKilledAtRandomLoseNothing(t *testing.T) {
	messages, kills := rig.Size(3000, 200_000), rig.Size(4, 30)
	config := oneTransport + "pools: {main: {consume: [async], processes: 4, limit: 5000}}"
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.DispatchMany(messages, rig.Job{Name: "a", Sleep: rig.Size(time.Millisecond, 0)})
		began := time.Now()
		supervisor := s.Start("supervise")
		for i := range kills {
			s.AwaitRuns((i + 1) * messages / (kills + 1))
			signalAnyWorker(s, supervisor, syscall.SIGKILL)
		}
		left := s.Backlog()
		s.Drain()
		supervisor.Stop()

		t.Logf("%d messages and %d kills, the last with %d left, in %s; %d started again", messages, kills, left,
			time.Since(began).Round(time.Millisecond), len(s.Journal().Of(rig.Started, "a"))-messages)
		if lost := slices.Index(runsByNumber(s, "a", messages), 0); lost >= 0 {
			t.Errorf("message %d never ran", lost)
		}
		wantNoDeadLetter(t, s)
	})
}

// signalAnyWorker signals one of a supervisor's workers, and returns its pid.
func signalAnyWorker(s *rig.Site, supervisor *rig.Process, signal syscall.Signal) (pid int) {
	s.Eventually("a worker to signal", func() bool {
		workers := supervisor.Workers()
		if len(workers) > 0 {
			pid = workers[rand.N(len(workers))]
		}
		return rig.Signal(pid, signal)
	})
	return pid
}

// Fault 27: an urgent message arrives behind a long backlog, at once or after a
// delay. From when it is due, nothing of the backlog starts before it.
func TestAnUrgentMessageOvertakesTheBacklog(t *testing.T) {
	const config = "transports: {high: {}, low: {}}\nrouting: {job: low}"
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.Dispatch(rig.Job{Name: "first", Await: "first"})
		s.Dispatch(rig.Job{Name: "second", Await: "second"})
		s.DispatchMany(10_000, rig.Job{Name: "backlog"})
		s.Start("consume", "high", "low", "--limit", "5")

		for gate, delay := range []time.Duration{0, time.Second} {
			running := []string{"first", "second"}[gate]
			s.Await(rig.Started, running, 1)
			s.Dispatch(rig.Job{Name: "urgent"}, messenger.To("high"), messenger.Delay(delay))
			s.Eventually("it to be due", func() bool {
				depths, err := s.Producer().Store.Depth(t.Context(), []string{"high"})
				return err == nil && depths[0].Delayed == 0
			})
			s.Release(running)
		}
		s.Await(rig.Done, "backlog", 1)
		wantStarts(t, s, "first", "urgent", "second", "urgent", "backlog")
	})
}

// Fault 28: four workers have learnt from thousands of instant messages to
// prefetch, and then meet four slow ones. Each ends up running one.
func TestSlowMessagesAfterInstantOnesSpreadOverTheWorkers(t *testing.T) {
	rig.Each(t, oneTransport+"pools: {main: {consume: [async], processes: 4}}", func(t *testing.T, s *rig.Site) {
		s.Start("supervise")
		s.AwaitWorkers(4)
		jobs := slices.Repeat([]rig.Job{{Name: "instant"}}, 3000)
		jobs = append(jobs, slices.Repeat([]rig.Job{{Name: "slow", Await: "end"}}, 4)...)
		if _, err := messenger.DispatchAll(t.Context(), s.Producer().Bus, jobs); err != nil {
			t.Fatal(err)
		}
		s.Await(rig.Started, "slow", 4)
		s.Release("end")
		s.Drain()
		wantCount(t, s, rig.Started, "", len(jobs))
	})
}
