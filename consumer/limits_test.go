package consumer_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/consumer"
)

func TestAnIdleWorkerNoticesGrowthThatItsLastReadingMissed(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("high", 1, 0)
		shows := time.Now().Add(time.Second)
		r.start(consumer.Options{MemoryLimit: 100, TimeLimit: time.Minute, Memory: func() int64 {
			if time.Now().Before(shows) {
				return 1
			}
			return 100
		}}).wantStop(consumer.MemoryLimit).between(time.Second, 2*time.Second)
	})
}

func TestAnIdleWorkerMeasuresItsMemoryOnlyOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		var measured atomic.Int64
		r.fill("high", 1, 0)
		r.start(consumer.Options{MemoryLimit: 100, TimeLimit: time.Minute, Memory: func() int64 { return measured.Add(1) }}).wantStop(consumer.TimeLimit)
		if got := measured.Load(); got != 3 {
			r.Errorf("measured %d times; want at the start, after the message and once more", got)
		}
	})
}
