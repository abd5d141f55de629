package supervisor

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestRestartDelay(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name           string
		streak         int
		uptime         time.Duration
		ready, foreign bool
		want           time.Duration
	}{
		{"planned", 0, ms, true, false, 0},
		{"planned before it was ready", 0, 10 * ms, false, false, 240 * ms},
		{"planned, foreign", 0, time.Hour, true, true, 50 * ms},
		{"first crash", 1, time.Second, true, false, 0},
		{"fifth crash", 5, 0, true, false, 20 * ms},
		{"seventh crash", 7, 0, true, false, 100 * ms},
		{"crashes at work for ever", math.MaxInt, 300 * ms, true, false, 700 * ms},
		{"never starts", math.MaxInt, 0, false, false, 15 * time.Second},
	} {
		if got := restartDelay(c.streak, c.uptime, c.ready, c.foreign); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestNextSize(t *testing.T) {
	behind, idle := Load{Wait: 2 * time.Second}, Load{Idle: true}
	held := Load{Wait: time.Hour, Idle: true}
	for _, c := range []struct {
		name        string
		pressure    pressure
		least, want int
	}{
		{"behind", pressure{Load: behind, size: 2}, 1, 4},
		{"behind, near max", pressure{Load: behind, size: 5}, 1, 8},
		{"behind, still starting", pressure{Load: behind, size: 2, starting: true}, 1, 2},
		{"busy but keeping up", pressure{Load: Load{Wait: time.Millisecond}, size: 2}, 1, 2},
		{"held by a rate limit", pressure{Load: held, size: 2}, 1, 2},
		{"briefly idle", pressure{Load: idle, size: 8, idleFor: time.Second}, 1, 8},
		{"long idle", pressure{Load: idle, size: 8, idleFor: time.Hour}, 1, 7},
		{"long idle at min", pressure{Load: idle, size: 2, idleFor: time.Hour}, 2, 2},
		{"down to none", pressure{Load: idle, size: 1, idleFor: time.Hour}, 0, 0},
		{"the last stays while work waits", pressure{Load: held, size: 1, idleFor: time.Hour}, 0, 1},
		{"up from none", pressure{Load: Load{Wait: time.Millisecond}}, 0, 1},
	} {
		if got := c.pressure.nextSize(c.least, 8); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}

func TestTimeLimitsAreSpreadBelowTheLimit(t *testing.T) {
	var limits []time.Duration
	for n := range 8 {
		limits = append(limits, stagger(time.Hour, 1000+n))
	}
	slices.Sort(limits)
	if limits[0] < 54*time.Minute || limits[7] > time.Hour {
		t.Errorf("%v are not within the last tenth of an hour", limits)
	}
	for i := range 7 {
		if limits[i+1]-limits[i] < 20*time.Second {
			t.Errorf("%s and %s are too close", limits[i], limits[i+1])
		}
	}
}

func TestImpossiblePoolsAreRefused(t *testing.T) {
	command := []string{"true"}
	for name, pools := range map[string][]Pool{
		"no command":    {{Min: 1}},
		"no processes":  {{Command: command}},
		"max below min": {{Command: command, Min: 3, Max: 2}},
		"same name":     {{Command: command, Min: 1}, {Command: command, Min: 1}},
	} {
		if _, err := New(Options{Pools: pools}); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestUnsupervisedProcessHasAHarmlessNilLink(t *testing.T) {
	link, err := Attach()
	if link != nil || err != nil {
		t.Fatalf("got %v, %v", link, err)
	}
	link.Probe(nil)
	link.Ready()
	if link.Retired() != nil || link.Gone() != nil || link.Close() != nil {
		t.Error("a nil link must never fire or fail")
	}
}
