package dashboard

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// costlyCache takes 300 ms to load, and its value counts the loads.
func costlyCache(t *testing.T) (*cache[int64], *atomic.Int64) {
	b, loads := newBackground(), new(atomic.Int64)
	t.Cleanup(b.close)
	return newCache(b, lively, func(context.Context) (int64, error) {
		n := loads.Add(1)
		time.Sleep(300 * time.Millisecond)
		return n, nil
	}), loads
}

func TestViewersShareLoadsThatBackOffWithTheirCostAndEndWithThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, loads := costlyCache(t)
		var viewers sync.WaitGroup
		for range 5 {
			viewers.Go(func() {
				for range 150 { // five minutes
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					began := time.Now()
					if c.get(ctx); time.Since(began) > patience {
						t.Errorf("a viewer waited %v", time.Since(began))
					}
					cancel()
					time.Sleep(2 * time.Second)
				}
			})
		}
		viewers.Wait()
		watched := loads.Load()
		if time.Sleep(time.Hour); watched < 9 || watched > 12 || loads.Load() != watched {
			t.Errorf("%d loads while watched and %d in all, want about 10 of both", watched, loads.Load())
		}
	})
}

func TestAChangeDuringALoadIsSeenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := costlyCache(t)
		c.start()
		time.Sleep(100 * time.Millisecond)
		c.expire()
		if load, err := c.fresh(t.Context()); load != 2 || err != nil {
			t.Errorf("got load %d and %v, want the one that began after the change", load, err)
		}
	})
}
