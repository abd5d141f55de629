package tests_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/messenger/messenger/tests/internal/rig"
)

func TestRecycledWorkersHandleEachMessageExactlyOnce(t *testing.T) {
	messages, limit := rig.Size(4000, 200_000), rig.Size(250, 5000)
	config := oneTransport + fmt.Sprintf("pools: {main: {consume: [async], processes: 4, limit: %d}}", limit)
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.DispatchMany(messages, rig.Job{Name: "a"})
		began := time.Now()
		supervisor := s.Start("supervise")
		s.Await(rig.Done, "a", messages/2)
		s.Must("stop-workers")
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
