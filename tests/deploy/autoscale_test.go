package deploy_test

import (
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

func TestAPoolGrowsWithTheWaitAndShrinksWithoutKillingWork(t *testing.T) {
	rig.Each(t, withPool("processes: {min: 1, max: 3}")+"grace: 100ms", func(t *testing.T, s *rig.Site) {
		systemd := listenAsSystemd(t, s)
		supervisor := s.Start("supervise")
		systemd.await("main: 1/1 running")

		s.DispatchMany(3, rig.Job{Name: "long", Await: "go"})
		s.Await(rig.Started, "long", 3)
		systemd.await("main: 3/3 running")

		systemd.await("main: 2/2 running, 1 leaving")
		s.Release("go")
		wantOneRun(t, s, "long", 3)
		s.Eventually("two workers to be left", func() bool { return len(supervisor.Workers()) <= 2 })
		wantNoCrash(t, supervisor)
	})
}
