package ops_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestStatsListUnknownQueuesAndOutliveAStoreThatIsDown(t *testing.T) {
	eachSystem(t, func(s *system) {
		s.send(job("q_high", "a"), job("typo", "a"), job("high", "a"))
		s.broker.down = errors.New("the broker is down")
		stats, err := s.Stats(s.Context())
		if !errors.Is(err, s.broker.down) {
			s.Errorf("got the error %v", err)
		}
		encoded, err := json.Marshal(stats)
		s.must(err)
		for _, want := range []string{
			`{"transports":{"high":{"count":1,"delayed":0,"running":0,"blocked":0,"oldest_seconds":`,
			`"remote":{"error":"the broker is down"}`, `"typo":{"count":1`, `"queue:high":{"count":1`,
		} {
			if !strings.Contains(string(encoded), want) {
				s.Errorf("%s lacks %s", encoded, want)
			}
		}
	})
}

// Fault 29: one transport has no worker, and then only one that a busier transport keeps to itself.
func TestStatsSayWhyATransportIsNeglected(t *testing.T) {
	eachSystem(t, func(s *system) {
		ids := s.send(job("q_high", "a"), job("q_high", "a"), job("q_low", "a"), letter("q_high", "a", "no"))
		if n := s.stats("low").Neglect; n == nil || n.Kind != ops.Unconsumed || s.stats("failed").Neglect != nil {
			s.Fatalf("with no worker, low has %+v", n)
		}
		s.consume("q_high", "q_low").take(1)
		if low := s.stats("low"); low.Neglect != nil || *low.Workers != 1 {
			s.Fatalf("after a short wait, low is %+v", low)
		}
		s.exec(`UPDATE messenger_messages SET available_at = '2001-01-01 00:00:00' WHERE id = $1`, ids[2])
		if n := s.stats("low").Neglect; n == nil || n.Kind != ops.Starved || !slices.Equal(n.Behind, []string{"high"}) {
			s.Fatalf("after a long wait, low has %+v", n)
		}
		s.consume("q_low")
		if n := s.stats("low").Neglect; n != nil {
			s.Fatalf("with a worker of its own, low has %+v", n)
		}
	})
}

func TestAWeightedWorkerStarvesNothing(t *testing.T) {
	eachSystem(t, func(s *system) {
		ids := s.send(job("q_high", "a"), job("q_high", "a"), job("q_low", "a"))
		s.start(transport.Worker{Queues: []string{"q_high", "q_low"}, Weighted: true}).take(1)
		s.exec(`UPDATE messenger_messages SET available_at = '2001-01-01 00:00:00' WHERE id = $1`, ids[2])
		if n := s.stats("low").Neglect; n != nil {
			s.Fatalf("low has %+v", n)
		}
	})
}

func TestStatsCountOurWorkersOnABroker(t *testing.T) {
	eachSystem(t, func(s *system) {
		if n := s.stats("remote").Workers; n != nil {
			s.Fatalf("with none of ours, remote has %d workers", *n)
		}
		s.start(transport.Worker{Elsewhere: []string{"remote"}})
		if n := s.stats("remote").Workers; n == nil || *n != 1 {
			s.Fatalf("remote has %v workers", n)
		}
	})
}

func TestPauseHoldsATransportUntilResume(t *testing.T) {
	eachSystem(t, func(s *system) {
		w := s.consume("q_high")
		for _, want := range []bool{true, false} {
			if changed, err := s.Pause(s.Context(), "high"); err != nil || changed != want {
				s.Fatalf("the pause returned %v, %v", changed, err)
			}
		}
		if s.send(job("q_high", "a")); len(w.claim(1)) > 0 || !s.stats("high").Paused {
			s.Fatal("high is not paused")
		}
		if changed, err := s.Resume(s.Context(), "high"); err != nil || !changed {
			s.Fatalf("the resume returned %v, %v", changed, err)
		}
		w.take(1)

		_, err := s.Pause(s.Context(), "hihg")
		s.wantRefusal(err, `did you mean "high"`)
		_, err = s.Pause(s.Context(), "remote")
		s.wantRefusal(err, "not kept in the database")
	})
}

func TestWorkersShowWhatEachIsRunning(t *testing.T) {
	eachSystem(t, func(s *system) {
		ids := s.send(job("q_low", "brew"), job("q_low", "waits"))
		s.start(transport.Worker{Supervisor: true, Status: func() transport.Status { return transport.Status{Detail: `{"pools":[]}`} }})
		s.start(transport.Worker{PID: 7, Pool: "main", Queues: []string{"q_high", "q_low"}}).take(1)
		fleet, err := s.Workers(s.Context())
		s.must(err)
		if len(fleet.Workers) != 1 || len(fleet.Supervisors) != 1 || string(fleet.Supervisors[0].Detail) != `{"pools":[]}` {
			s.Fatalf("the fleet is %+v", fleet)
		}
		w := fleet.Workers[0]
		if w.PID != 7 || w.Silent || !slices.Equal(w.Transports, []string{"high", "low"}) || w.Holding != 1 || w.Running[0].ID != ids[0] {
			s.Errorf("the worker is %+v", w)
		}
	})
}

// Fault 40: stop-workers says how many it reached.
func TestStopWorkersReachesThePoolAndWaitsForIt(t *testing.T) {
	eachSystem(t, func(s *system) {
		w := s.start(transport.Worker{Pool: "main", Stoppable: true})
		s.start(transport.Worker{Pool: "main"})
		s.start(transport.Worker{Pool: "other", Stoppable: true})
		_, err := s.store.Lease(transport.Worker{ID: 1, Pool: "main", Stoppable: true}).Claim(s.Context(), transport.Claim{})
		s.must(err)
		s.exec(`UPDATE messenger_workers SET renewed_at = '2001-01-01 00:00:00' WHERE id = 1`)

		stop, err := s.StopWorkers(s.Context(), "main")
		if s.must(err); stop.Reached != 1 || stop.Silent != 1 || stop.Hosts != 1 {
			s.Fatalf("the stop is %+v", stop)
		}
		w.hears(transport.StopRequested)
		brief, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
		defer cancel()
		if stop.Wait(brief) == nil {
			s.Error("the wait ended before the worker")
		}
		w.leave()
		s.must(stop.Wait(s.Context()))
	})
}

// Fault 40: a command that only inspects or signals is given the wrong database.
func TestInspectingCreatesNoTables(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		s := newSystem(t, dsn, sqlqueue.Options{MustExist: true})
		for range 2 {
			if _, err := s.StopWorkers(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "worker migrate") {
				t.Fatalf("got the error %v", err)
			}
		}
	})
}
