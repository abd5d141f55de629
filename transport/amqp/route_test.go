package amqp

import (
	"strings"
	"testing"
	"time"
)

func TestJitterMakesFewDelayQueuesAndNothingEarly(t *testing.T) {
	for base := time.Second; base <= 24*time.Hour; base *= 2 {
		queues := map[int64]bool{}
		for delay := base * 9 / 10; delay <= base*11/10; delay += base / 1000 {
			rounded := roundDelay(delay, maxDelay)
			if late := time.Duration(rounded)*time.Millisecond - delay; late < 0 || late > delay/10 {
				t.Fatalf("%s became %d ms", delay, rounded)
			}
			queues[rounded] = true
		}
		if len(queues) > 21 {
			t.Errorf("delays around %s make %d queues", base, len(queues))
		}
	}
	if got := roundDelay(10*time.Hour+time.Millisecond, time.Second); got != 36_001_000 {
		t.Errorf("a dispatch's delay became %d ms, want the next second", got)
	}
}

func FuzzDSN(f *testing.F) {
	f.Add("localhost:1/%2f/x?queues[a][binding_keys][]=k&queues[a][arguments][x-max-length]=1&heartbeat=NaN")
	f.Fuzz(func(t *testing.T, rest string) {
		_, _, err := parse(Queue{Name: "q", DSN: "amqp://user:hunter2@" + rest})
		if err != nil && strings.Contains(err.Error(), "hunter2") && !strings.Contains(rest, "hunter") {
			t.Errorf("the password is in %q", err)
		}
	})
}
