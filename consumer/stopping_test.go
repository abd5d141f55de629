package consumer_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
)

func TestBadOptionsAreRefused(t *testing.T) {
	high := []consumer.Transport{{Name: "high"}}
	for want, options := range map[string]consumer.Options{
		"no transport to consume":   {Transports: []consumer.Transport{}},
		`no transport named "hihg"`: {Transports: []consumer.Transport{{Name: "hihg"}}},
		"named twice":               {Transports: append(high, high...)},
		"weight":                    {Transports: []consumer.Transport{{Name: "high", Weight: -1}}},
		"cannot be negative":        {Limit: -1},
		"needs Options.Memory":      {MemoryLimit: 1},
		"none to consume":           {Transports: []consumer.Transport{{Name: "low"}}},
		// Fault 44: a limit that no worker could keep is an error, not a restart loop.
		"limit of 1.0M is below the 20.0M": {MemoryLimit: 1 << 20, Memory: func() int64 { return 20 << 20 }},
		"limit of 128 bytes is below":      {MemoryLimit: 128, Memory: func() int64 { return 20 << 20 }},
	} {
		bubble(t, func(r *rig) {
			w := r.start(options)
			if w.wait(); w.err == nil || !strings.Contains(w.err.Error(), want) {
				r.Errorf("got %v, want %q", w.err, want)
			}
		}, func(_ *rig, _, low, _ *messenger.Transport) { low.Store = nil })
	}
}

func TestFailureLimit(t *testing.T) {
	bubble(t, func(r *rig) {
		r.act = func(context.Context, job) error { return errDown }
		names := r.fill("high", 100, 0)
		r.start(consumer.Options{FailureLimit: 10}).wantStop(consumer.FailureLimit)
		r.wantStarts(names[:10]...)
	})
}

func TestMemoryLimitEndsTheWorkerBetweenMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		var used, measured atomic.Int64
		r.act = func(ctx context.Context, j job) error {
			used.Add(int64(j.Takes))
			return j.do(ctx)
		}
		r.fill("high", 1000, 0)
		r.fill("low", 5, time.Second)
		r.start(consumer.Options{MemoryLimit: int64(2 * time.Second), Memory: func() int64 {
			measured.Add(1)
			return used.Load()
		}}).wantStop(consumer.MemoryLimit)
		if r.wantLeft(r.first, "low", 3); measured.Load() > 5 {
			r.Errorf("measured %d times", measured.Load())
		}
	})
}

func TestPlannedStopsWaitHoweverLongItTakes(t *testing.T) {
	for _, reason := range []consumer.Reason{consumer.TimeLimit, consumer.MessageLimit, consumer.Retired, consumer.StopRequested} {
		bubble(t, func(r *rig) {
			r.fill("high", 2, 5*time.Minute)
			retire := make(chan struct{})
			options := consumer.Options{Grace: time.Second, Retire: retire}
			switch reason {
			case consumer.TimeLimit:
				options.TimeLimit = time.Second
			case consumer.MessageLimit:
				options.Limit = 1
			}
			w := r.start(options)
			synctest.Wait()
			switch reason {
			case consumer.Retired:
				close(retire)
			case consumer.StopRequested:
				r.first.tell(transport.Notice{Kind: transport.StopRequested})
			}
			w.wantStop(reason).between(5*time.Minute, 5*time.Minute)
			r.wantLeft(r.first, "high", 1)
		})
	}
}

func TestInterruptGivesGraceAndThenReleases(t *testing.T) {
	bubble(t, func(r *rig) {
		r.send("high", job{"short", 5 * time.Second})
		r.send("high", job{"long", time.Hour})
		r.send("high", job{"waiting", 0})
		w := r.start(consumer.Options{Concurrency: 2, Grace: 10 * time.Second})
		synctest.Wait()
		w.interrupt()
		w.wantStop(consumer.Interrupted).between(10*time.Second, 10*time.Second)

		r.wantLogged(1, "msg=released")
		if long := r.wantLeft(r.first, "high", 2)[0]; long.Failures != 0 || len(long.History) != 0 || len(r.starts()) != 2 {
			r.Errorf("left %+v after starting %q", long, r.starts())
		}
	})
}

func TestInterruptAfterALimitStillAppliesGrace(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("high", 1, time.Hour)
		w := r.start(consumer.Options{Limit: 1, Grace: time.Second})
		time.Sleep(time.Minute)
		w.interrupt()
		w.wantStop(consumer.MessageLimit).between(61*time.Second, 61*time.Second)
	})
}

func TestEndedContextStartsNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("high", 1, 0)
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		_, err := consumer.Run(ctx, r.bus, consumer.Options{Transports: threeToOne, Logger: r.logger()})
		r.must(err)
		r.wantStarts()
	})
}

func TestStopWhenEmptyWaitsForOtherWorkers(t *testing.T) {
	bubble(t, func(r *rig) {
		r.act = func(ctx context.Context, j job) error {
			err := j.do(ctx)
			if j.Name == "high0" {
				r.send("low", job{Name: "follow-up"})
			}
			return err
		}
		r.fill("high", 1, time.Second)
		r.send("low", job{Name: "not due"}, messenger.Delay(time.Hour))
		r.start(consumer.Options{Limit: 1})
		synctest.Wait()
		r.drain(consumer.Options{}).between(time.Second, 1100*ms)
		r.wantStarts("high0", "follow-up")
	})
}

func TestHomeStoreCanStopAWorkerThatConsumesElsewhere(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("low", 3, 0)
		w := r.start(consumer.Options{
			Transports: []consumer.Transport{{Name: "low"}}, Home: r.first,
			Worker: transport.Worker{Pool: "main", Stoppable: true}, Memory: func() int64 { return 42 },
		})
		r.first.tell(transport.Notice{Kind: transport.StopRequested})
		w.wantStop(consumer.StopRequested)

		home, other := r.first.workers[0], r.second.workers[0]
		if len(home.Queues) != 0 || other.Queues[0] != "low" || home.ID <= 0 || home.ID != other.ID || !home.Stoppable || home.Pool != "main" {
			r.Errorf("the stores know the worker as %+v and %+v", home, other)
		}
		if status := home.Status(); status.Handled != 3 || status.Memory != 42 || !other.Handles("job") || other.Handles("other") {
			r.Errorf("its status is %+v", status)
		}
		if claims, _ := r.first.calls(); len(claims) != 0 {
			r.Errorf("the home store was asked for %+v", claims)
		}
	}, twoStores)
}

func TestHooksFollowALongDrain(t *testing.T) {
	for concurrency, wantDraining := range map[int]int{1: 0, 2: 1} {
		bubble(t, func(r *rig) {
			r.fill("high", 1, time.Minute)
			var started, beats, draining int
			r.start(consumer.Options{Concurrency: concurrency, TimeLimit: time.Second, Hooks: consumer.Hooks{
				Started: func() { started++ }, Heartbeat: func() { beats++ }, Draining: func() { draining++ },
			}}).wantStop(consumer.TimeLimit)
			if started != 1 || beats < 55 || beats > 62 || draining != wantDraining {
				r.Errorf("at concurrency %d: %d starts, %d beats, %d drainings", concurrency, started, beats, draining)
			}
		})
	}
}

func TestSetupErrorEndsTheWorker(t *testing.T) {
	broken := &transport.SetupError{Err: errors.New("the table is not ours")}
	for _, q := range []quirks{{claimErr: broken}, {settleErr: broken}, {keep: broken}} {
		bubble(t, func(r *rig) {
			r.fill("high", 1, 0)
			r.first.set(q)
			w := r.start(consumer.Options{})
			if w.wait(); !errors.Is(w.err, broken) || w.result.Reason != consumer.Broken || w.took > 0 {
				r.Errorf("stopped after %s with %q and %v", w.took, w.result.Reason, w.err)
			}
		})
	}
}
