package tests_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// The lease is as short as a busy machine allows: a worker starved for longer is rightly taken for dead.
const (
	lease      = 5 * time.Second
	shortLease = "lease: 5s\n"
)

// Fault 1: a handler takes several leases, while two other workers look for work. It runs once.
func TestAHandlerMayOutlastItsLease(t *testing.T) {
	rig.Each(t, oneTransport+shortLease+"pools: {main: {consume: [async], processes: 3}}", func(t *testing.T, s *rig.Site) {
		s.Start("supervise")
		s.AwaitWorkers(3)
		s.Dispatch(rig.Job{Name: "long", Sleep: rig.Size(2*lease+lease/2, 5*lease)})
		s.Drain()
		wantStarts(t, s, "long")
		wantCount(t, s, rig.Done, "long", 1)
	})
}

// Fault 2: a worker is killed in mid-message. Its supervisor frees the message, with no wait for the lease.
func TestAKilledWorkersMessageIsFreedByItsSupervisor(t *testing.T) {
	rig.Each(t, oneTransport+"lease: 10m\npools: {main: {consume: [async], processes: 2}}", func(t *testing.T, s *rig.Site) {
		s.Start("supervise")
		s.AwaitWorkers(2)
		s.Dispatch(rig.Job{Name: "a", Await: "end"})
		rig.Signal(s.Await(rig.Started, "a", 1).PID, syscall.SIGKILL)
		killed := time.Now()

		again := s.Await(rig.Started, "a", 2)
		t.Logf("redelivered after %s", again.At.Sub(killed))
		if again.Attempt != 2 {
			t.Errorf("the second run is attempt %d", again.Attempt)
		}
		s.Release("end")
		s.Drain()
	})
}

// Fault 2: the supervisor is killed with it, as when a host is lost. Another worker waits out the lease.
func TestALostHostsMessageIsFreedAfterItsLease(t *testing.T) {
	rig.Each(t, oneTransport+shortLease+"pools: {main: {consume: [async]}}", func(t *testing.T, s *rig.Site) {
		s.Dispatch(rig.Job{Name: "a", Await: "end"})
		lost := s.Start("supervise")
		holder := s.Await(rig.Started, "a", 1).PID
		survivor := s.Start("consume")
		s.AwaitWorkers(2)

		lost.Signal(syscall.SIGSTOP)
		rig.Signal(holder, syscall.SIGKILL)
		lost.Signal(syscall.SIGKILL)
		killed := time.Now()

		again := s.Await(rig.Started, "a", 2)
		t.Logf("redelivered after %s", again.At.Sub(killed))
		if again.PID != survivor.PID {
			t.Errorf("it ran again in process %d", again.PID)
		}
		s.Release("end")
		s.Drain()
	})
}

// Fault 5: a message's holder is frozen past its lease, and wakes when another
// has taken over. Its settle changes nothing, not even whose turn it is with the key.
func TestAFrozenWorkersLateSettleChangesNothing(t *testing.T) {
	t.Parallel()
	for name, stamps := range map[string][]messenger.Stamp{"plain": nil, "keyed": {messenger.InOrder("k")}} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, oneTransport+shortLease, func(t *testing.T, s *rig.Site) {
				id := s.Dispatch(rig.Job{Name: "a", AwaitEach: "a", Deaf: true}, stamps...)
				frozen := s.Start("consume")
				s.Await(rig.Started, "a", 1)
				s.Freeze(frozen.PID)
				s.Start("consume")
				s.Await(rig.Started, "a", 2)
				if stamps != nil {
					s.Dispatch(rig.Job{Name: "next"}, stamps...)
				}

				s.Release("a1")
				frozen.Signal(syscall.SIGCONT)
				frozen.AwaitLog("settle refused")
				s.Dispatch(rig.Job{Name: "other"})
				if s.Await(rig.Done, "other", 1).PID != frozen.PID {
					t.Error("the first worker did not carry on")
				}
				wantText(t, "the message", s.Must("show", id).Stdout, "running")
				wantCount(t, s, rig.Started, "next", 0)

				s.Release("a2")
				s.Drain()
				wantCount(t, s, rig.Started, "a", 2)
				wantCount(t, s, rig.Done, "next", len(stamps))
			})
		})
	}
}

// Fault 48: the database is away for three leases while unkeyed handlers run.
// They finish once, and every worker stays.
func TestAnOutageOfThreeLeasesCostsNothing(t *testing.T) {
	config := oneTransport + shortLease + "pools: {main: {consume: [async], processes: 3}}"
	sitOut := func(t *testing.T, s *rig.Site, leave func() (comeBack func())) {
		supervisor := s.Start("supervise")
		s.AwaitWorkers(3)
		workers := supervisor.Workers()
		s.Dispatch(rig.Job{Name: "ends during", Await: "during"})
		s.Dispatch(rig.Job{Name: "ends after", Await: "after"})
		s.Await(rig.Started, "", 2)

		comeBack := leave()
		s.Release("during")
		time.Sleep(3 * lease)
		comeBack()
		s.Dispatch(rig.Job{Name: "would outlast a reaping", Sleep: lease + lease/2})
		s.Await(rig.Done, "would outlast a reaping", 1)
		s.Release("after")
		s.Drain()

		wantCount(t, s, rig.Started, "", 3)
		wantCount(t, s, rig.Interrupted, "", 0)
		if now := supervisor.Workers(); !slices.Equal(now, workers) {
			t.Errorf("the workers were %v, and are %v", workers, now)
		}
	}

	t.Parallel()
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		dsn := testenv.Database(t)
		network := testenv.NewProxy(t, dsn)
		s := rig.New(t, dsn, config)
		s.Producer() // the test itself keeps a direct line
		s.Write("config.yaml", "database: "+network.DSN()+"\n"+config)
		sitOut(t, s, func() func() {
			network.Refuse()
			network.Cut()
			return network.Resume
		})
	})
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		s := rig.New(t, testenv.SQLite(t), config)
		sitOut(t, s, s.LockSQLite)
	})
}
