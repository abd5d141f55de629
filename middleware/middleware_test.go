package middleware_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/middleware"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(t *testing.T, dsn string) *sqlqueue.Store {
	store, err := sqlqueue.Open(dsn, sqlqueue.Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func received(id, key string) *messenger.Envelope {
	return (&messenger.Transport{Name: "async"}).Open(&transport.Delivery{ID: id, Message: transport.Message{Type: "a", Body: []byte("{}"), Key: key}})
}

func TestIdempotentRemembersWhatEachHandlerHasFinished(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		bus, _ := messenger.New(messenger.Options{})
		bus.Use(middleware.Idempotent(open(t, dsn), time.Hour, nil))
		var steady, flaky int
		messenger.HandleRaw(bus, "a", func(context.Context, *messenger.Envelope) error { steady++; return nil })
		messenger.HandleRaw(bus, "a", func(context.Context, *messenger.Envelope) error {
			if flaky++; flaky == 1 {
				return errors.New("not yet")
			}
			return nil
		})
		for i, id := range []string{"1", "1", "1", "2"} {
			if err := bus.Receive(t.Context(), received(id, "")); (err != nil) != (i == 0) {
				t.Errorf("delivery %d: %v", i, err)
			}
		}
		if steady != 2 || flaky != 3 {
			t.Errorf("the handlers ran %d and %d times; want 2 and 3", steady, flaky)
		}
	})
}

func TestRateLimitIsExactAcrossStoresAndSpreadsItsBacklog(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var (
			started atomic.Int32
			hosts   sync.WaitGroup
			places  sync.Map // the hours for which messages were postponed
		)
		for range 3 {
			limit := middleware.RateLimit(open(t, dsn), "crm", sqlqueue.Rate{Limit: 1, Interval: time.Hour, Burst: 4}, nil)
			handle := limit(func(context.Context, *messenger.Envelope) error { started.Add(1); return nil })
			hosts.Go(func() {
				for range 10 {
					err := handle(t.Context(), received("1", "busy"))
					if advice, ok := errors.AsType[*messenger.Advice](err); ok && advice.Err == nil {
						if _, taken := places.LoadOrStore(advice.Delay.Round(time.Hour), true); taken || advice.Delay > 26*time.Hour+time.Second {
							t.Errorf("a message was postponed by %s, which is another's place or past the line's end", advice.Delay)
						}
					} else if err != nil {
						t.Error(err)
					}
				}
				if err := handle(t.Context(), received("1", "quiet")); err != nil {
					t.Errorf("another key got %v", err)
				}
			})
		}
		hosts.Wait()
		if started.Load() != 4+3 {
			t.Errorf("%d started; want 4 of one key and 3 of the other", started.Load())
		}
	})
}
