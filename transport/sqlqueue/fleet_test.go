package sqlqueue_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestALockHasOneHolderAmongSeveralStores(t *testing.T) {
	t.Parallel()
	contend := func(t *testing.T, dsn string) {
		var (
			inside atomic.Int32
			hosts  sync.WaitGroup
		)
		for range 4 {
			store := open(t, dsn, sqlqueue.Options{})
			hosts.Go(func() {
				for range 10 {
					ran, err := store.Lock(t.Context(), "a", time.Minute, func(ctx context.Context) error {
						defer inside.Add(-1)
						if inside.Add(1) > 1 {
							t.Error("two hold the lock")
						}
						if held, err := store.Locks(ctx); err != nil || len(held) != 1 || held[0].Name != "a" {
							t.Errorf("listed %v, %v", held, err)
						}
						return nil
					})
					if !ran || err != nil {
						t.Errorf("ran %v, %v", ran, err)
					}
				}
			})
		}
		hosts.Wait()
	}
	testenv.EachDatabase(t, contend)
	t.Run("pgbouncer", func(t *testing.T) { contend(t, testenv.NewPgBouncer(t, testenv.Database(t)).DSN()) })
}

func TestALockIsRenewedPastItsLease(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		const lease = 3 * time.Second
		holder, other := open(t, dsn, sqlqueue.Options{Lease: lease}), open(t, dsn, sqlqueue.Options{})
		ran, err := holder.Lock(t.Context(), "a", 0, func(ctx context.Context) error {
			_, err := other.Lock(ctx, "a", lease*7/6, func(context.Context) error { return errors.New("it was taken from its holder") })
			return err
		})
		if !ran || err != nil {
			t.Errorf("ran %v, %v", ran, err)
		}
	})
}

func TestAHolderThatIsCutOffIsCancelledBeforeAnotherGetsItsLock(t *testing.T) {
	t.Parallel()
	dsn := testenv.Database(t)
	proxy := testenv.NewProxy(t, dsn)
	holder, other := open(t, proxy.DSN(), sqlqueue.Options{Lease: 2 * time.Second}), open(t, dsn, sqlqueue.Options{})
	_, err := holder.Lock(t.Context(), "a", 0, func(held context.Context) error {
		proxy.Stall()
		defer proxy.Resume()
		ran, err := other.Lock(t.Context(), "a", time.Minute, func(context.Context) error {
			if cause := context.Cause(held); !errors.Is(cause, sqlqueue.ErrLockLost) {
				t.Errorf("the first holder's context has the cause %v", cause)
			}
			return nil
		})
		if !ran || err != nil {
			t.Errorf("the other ran %v, %v", ran, err)
		}
		return nil
	})
	if !errors.Is(err, sqlqueue.ErrLockLost) {
		t.Errorf("the first holder got %v", err)
	}
}

func TestOnlyLapsedKeysAndRatesArePruned(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		store, ctx := open(t, dsn, sqlqueue.Options{}), t.Context()
		for key, lasts := range map[string]time.Duration{"brief": time.Millisecond, "lasting": time.Hour} {
			_, err := store.TakeStart(ctx, key, sqlqueue.Rate{Limit: 1, Interval: lasts})
			if err = errors.Join(err, store.Remember(ctx, key, lasts)); err != nil {
				t.Fatal(err)
			}
		}
		var total int64
		testenv.Eventually(t, "two rows to be pruned", func() bool {
			pruned, err := store.PruneCoordination(ctx)
			if err != nil {
				t.Fatal(err)
			}
			total += pruned
			return total >= 2
		})
		known, _ := store.Remembers(ctx, "lasting")
		wait, _ := store.TakeStart(ctx, "lasting", sqlqueue.Rate{Limit: 1, Interval: time.Hour})
		if total != 2 || !known || wait <= 0 {
			t.Errorf("pruned %d; the lasting key is known: %v, and must wait %s", total, known, wait)
		}
	})
}
