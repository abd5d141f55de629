package tests_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/tests/internal/rig"
)

// Fault 6: three messages end their process, each in its own way, among a hundred
// good ones. Only the three become dead letters, and those say what happened.
func TestMessagesThatKillTheirProcessTakeNoOthersWithThem(t *testing.T) {
	config := fmt.Sprintf(`
transports: {async: {max_crashes: %d}}
routing: {job: async}
pools: {main: {consume: [async], processes: 2, concurrency: 8, memory_max: 128M}}`, rig.Size(1, 3))
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		causes := map[string]string{}
		for crash, cause := range map[rig.Crash]string{rig.Exit: "status 3", rig.PanicElsewhere: "status 2", rig.Allocate: "memory_max"} {
			s.DispatchMany(25, rig.Job{Name: "good " + string(crash), Sleep: 5 * time.Millisecond})
			causes[s.Dispatch(rig.Job{Name: "bad", Crash: crash})] = cause
		}
		s.DispatchMany(25, rig.Job{Name: "good", Sleep: 5 * time.Millisecond})
		s.Start("supervise")
		s.Drain()

		letters := s.DeadLetters()
		if len(letters) != len(causes) {
			t.Fatalf("the dead letters are %+v", letters)
		}
		for _, letter := range letters {
			wantText(t, "a dead letter's error", letter.Error, "crashed", causes[strconv.FormatInt(letter.ID, 10)])
		}
		succeeded := map[string]bool{}
		for _, e := range s.Journal().Of(rig.Done, "") {
			succeeded[e.ID] = true
		}
		if len(succeeded) != 100 {
			t.Errorf("%d good messages succeeded", len(succeeded))
		}
	})
}

// Fault 6: status 0 is also how a worker leaves as planned, but from a handler it is a crash.
func TestAMessageThatEndsItsProcessWithStatusZeroBecomesADeadLetter(t *testing.T) {
	const config = `
transports: {async: {max_crashes: 1}}
routing: {job: async}
pools: {main: {consume: [async]}}`
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.Dispatch(rig.Job{Name: "bad", Crash: rig.Quit})
		s.Dispatch(rig.Job{Name: "good"})
		s.Start("supervise")
		s.Await(rig.Done, "good", 1)
		s.Drain()

		letters := s.DeadLetters()
		if len(letters) != 1 {
			t.Fatalf("the dead letters are %+v", letters)
		}
		wantText(t, "the dead letter's error", letters[0].Error, "crashed", "status 0")
	})
}

const stuckConfig = `
transports: {async: {timeout: 200ms, retry_strategy: {max_retries: 0}}}
routing: {job: async}
pools: {main: {consume: [async], processes: 2}}`

// Fault 8: a keyed handler ignores its timeout. Its context is cancelled, then
// its process is replaced, and only then does the key's next message start.
func TestAStuckHandlerKeepsItsKeyUntilItsProcessIsGone(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]messenger.Stamp{"ordered": messenger.InOrder("k"), "latest": messenger.LatestOnly("k")} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, stuckConfig, func(t *testing.T, s *rig.Site) {
				supervisor := s.Start("supervise")
				s.Dispatch(rig.Job{Name: "stuck", Await: "never", Deaf: true}, key)
				stuck := s.Await(rig.Interrupted, "stuck", 1).PID
				s.Dispatch(rig.Job{Name: "next"}, key)

				s.Eventually("the next message", func() bool {
					started := len(s.Journal().Of(rig.Started, "next")) > 0
					if started && rig.Alive(stuck) {
						t.Fatal("it started beside the stuck handler")
					}
					return started
				})
				s.Drain()
				s.AwaitWorkers(2)
				wantStarts(t, s, "stuck", "next")
				wantText(t, "the log", supervisor.Log(), "did not return")
			})
		})
	}
}

func TestAStuckHandlersDeadLetterGetsAWholeNewChance(t *testing.T) {
	rig.Each(t, stuckConfig, func(t *testing.T, s *rig.Site) {
		s.Start("supervise")
		id := s.Dispatch(rig.Job{Name: "a", Await: "fixed", Deaf: true}, messenger.InOrder("k"))
		s.Drain()
		var letter ops.Detail
		if s.JSON(&letter, "failed", "show", id); len(letter.Handled) > 0 || len(letter.History) != 1 {
			t.Errorf("the dead letter is %+v", letter)
		}
		wantText(t, "its error", letter.Error, "timed out")

		s.Release("fixed")
		s.Must("failed", "retry", id, "--force")
		s.Drain()
		wantCount(t, s, rig.Done, "a", 1)
		wantNoDeadLetter(t, s)
	})
}

// Fault 11: with no retries at all, a hundred messages wait for one key and for
// a rate limit, and the supervisor is restarted five times in mid-message. None dies.
func TestWaitingAndRestartsSpendNoRetries(t *testing.T) {
	const config = `
grace: 10ms
retry_strategy: {max_retries: 0}
transports: {async: {max_crashes: 1, rate_limit: {limit: 100, interval: 1s}}}
routing: {job: async}
pools: {main: {consume: [async], processes: 2, concurrency: 4}}`
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.DispatchMany(100, rig.Job{Name: "a", Await: "go"}, messenger.InOrder("k"))
		for range 5 {
			before := len(s.Journal().Of(rig.Started, "a")) // during a stop, the other worker may start it too
			supervisor := s.Start("supervise")
			s.Await(rig.Started, "a", before+1)
			supervisor.Stop()
		}
		s.Release("go")
		s.Start("supervise")
		s.Drain()

		wantNoDeadLetter(t, s)
		done := s.Journal().Of(rig.Done, "a")
		for i, e := range done {
			if e.N != i || e.Attempt != 1 {
				t.Fatalf("run %d was %+v", i, e)
			}
		}
		wantCount(t, s, rig.Done, "a", 100)
	})
}

// Fault 19: a keyed message ends in each of the ways that there are. Each time, the next one runs.
func TestAKeyIsFreedHoweverItsMessageEnds(t *testing.T) {
	const config = `
retry_strategy: {max_retries: 0}
transports: {async: {max_crashes: 1}, brief: {timeout: 100ms}}
routing: {job: async}
pools: {main: {consume: [async, brief], processes: 2}}`
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		s.Start("supervise")
		key, brief := messenger.InOrder("k"), messenger.To("brief")
		endless := func(name string) rig.Job { return rig.Job{Name: name, Await: "never"} }
		thenNext := func(end string, meanwhile func(), stamps ...messenger.Stamp) {
			s.Dispatch(rig.Job{Name: "after " + end}, append(stamps, key)...)
			meanwhile()
			s.Await(rig.Done, "after "+end, 1)
		}
		nothing := func() {}

		s.Dispatch(endless("times out"), key, brief)
		thenNext("a timeout", nothing, brief)

		s.Dispatch(messenger.Raw{Type: "job", Body: []byte(`{"name": 5}`)}, key)
		thenNext("bad JSON", nothing)

		s.Dispatch(rig.Job{Permanent: true}, key)
		thenNext("a dead letter", nothing)

		s.Dispatch(rig.Job{Name: "expires"}, key, messenger.Delay(time.Hour), messenger.TTL(100*time.Millisecond))
		thenNext("expiry", nothing)

		waiting := s.Dispatch(rig.Job{Name: "waits"}, key, messenger.Delay(time.Hour))
		thenNext("a cancel while waiting", func() { s.Must("cancel", waiting) })

		running := s.Dispatch(endless("runs"), key)
		s.Await(rig.Started, "runs", 1)
		thenNext("a cancel while running", func() { s.Must("cancel", running) })

		s.Dispatch(endless("is killed"), key)
		holder := s.Await(rig.Started, "is killed", 1).PID
		thenNext("SIGKILL", func() { rig.Signal(holder, syscall.SIGKILL) })

		s.Drain()
		if letters := s.DeadLetters(); len(letters) != 5 {
			t.Errorf("want all but the cancelled to be dead letters, got %+v", letters)
		}
	})
}

// Fault 25: eight processes, each replaced after three messages, share a rate
// limit. It holds in every window, and the transport beside it is not held up.
func TestARateLimitHoldsAcrossRecycledProcesses(t *testing.T) {
	const (
		gap    = time.Second / 5
		config = `
transports: {partner: {rate_limit: {limit: 5, interval: 1s}}, free: {}}
routing: {job: free}
pools: {main: {consume: [partner, free], processes: 8, limit: 3}}`
	)
	rig.Each(t, config, func(t *testing.T, s *rig.Site) {
		starts := rig.Size(20, 100)
		s.DispatchMany(5000, rig.Job{Name: "limited"}, messenger.To("partner"))
		s.DispatchMany(30, rig.Job{Name: "free"})
		began := time.Now()
		supervisor := s.Start("supervise")
		s.Await(rig.Done, "free", 30)
		s.Await(rig.Done, "limited", starts)
		supervisor.Stop()

		// A busy machine can hold a start back, toward the next. It cannot bring one forward.
		const heldBack = 2 * time.Second
		limited := s.Journal().Of(rig.Started, "limited")
		for last, e := range limited {
			if since := e.At.Sub(began); since < time.Duration(last)*gap {
				t.Fatalf("start %d came after only %s", last+1, since)
			}
			for first := range last {
				if window := e.At.Sub(limited[first].At); window+heldBack < time.Duration(last-first)*gap {
					t.Fatalf("%d starts lie within %s", last-first+1, window)
				}
			}
		}
	})
}
