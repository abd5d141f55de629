package messenger_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

func brew(context.Context, BrewCoffee) error { return nil }

func handledBy(e *messenger.Envelope) (names []string) {
	for _, handled := range e.Handled {
		names = append(names, handled.Handler)
	}
	return names
}

func TestEveryHandlerRunsThatHasNotSucceeded(t *testing.T) {
	c := newCafe(t)
	messenger.Handle(c.Bus, brew, messenger.Named("earlier"))
	messenger.Handle(c.Bus, func(context.Context, BrewCoffee) error { return errNoBeans })
	messenger.Handle(c.Bus, brew)
	messenger.Handle(c.Bus, brew)
	messenger.Handle(c.Bus, brew, messenger.Named("elsewhere"), messenger.FromTransport("slow"))
	e := c.received(BrewCoffee{})
	e.Received.Handled = []string{"earlier"}

	failures, _ := errors.AsType[messenger.Failures](c.Receive(t.Context(), e))
	if len(failures) != 1 || failures[0].Handler != "#2" || !errors.Is(failures, errNoBeans) {
		t.Errorf("the failures are %+v", failures)
	}
	if got := handledBy(e); !slices.Equal(got, []string{"messenger_test.brew", "messenger_test.brew#4"}) {
		t.Errorf("handled by %q", got)
	}
}

func TestDeadLetterCountsAsFromItsOrigin(t *testing.T) {
	c := newCafe(t)
	messenger.Handle(c.Bus, brew, messenger.FromTransport("slow"))
	e := c.received(BrewCoffee{})
	if err := c.Receive(t.Context(), e); !errors.Is(err, messenger.ErrNoHandler) {
		t.Errorf("got %v", err)
	}
	if e.Received.Origin = "cooling"; c.Receive(t.Context(), e) != nil {
		t.Error("the handler did not take it")
	}
}

func TestEventMayHaveNoHandler(t *testing.T) {
	c := newCafe(t)
	c.AllowNoHandler("chore.#")
	c.dispatch(Sweep{})
	if err := c.Receive(t.Context(), c.received(Sweep{})); err != nil || c.Handles("coffee.order") {
		t.Errorf("got %v", err)
	}
}

func TestPointerHandlersGetTheirOwnCopyAndNeverNil(t *testing.T) {
	c := newCafe(t)
	for range 2 {
		messenger.Handle(c.Bus, func(_ context.Context, m *BrewCoffee) error {
			if m.Size != "" {
				t.Errorf("got %+v", m)
			}
			m.Size = "changed"
			return nil
		})
	}
	if e := c.received(messenger.Raw{Type: "coffee.order", Body: []byte("null")}); c.Receive(t.Context(), e) != nil || len(e.Handled) != 2 {
		t.Errorf("handled by %q", handledBy(e))
	}
}

func TestBodyThatDoesNotFitIsPermanent(t *testing.T) {
	c := newCafe(t)
	messenger.Handle(c.Bus, brew)
	err := c.Receive(t.Context(), c.received(messenger.Raw{Type: "coffee.order", Body: []byte(`{"size":3}`)}))
	if advice, ok := errors.AsType[*messenger.Advice](err); !ok || advice.Kind != messenger.AdviseDead {
		t.Errorf("got %v", err)
	}
	wantError(t, err, "BrewCoffee.size")
}

func TestPanicAndNilPointerAreFailures(t *testing.T) {
	c := newCafe(t)
	messenger.Handle(c.Bus, func(context.Context, BrewCoffee) error { return (*fs.PathError)(nil) })
	messenger.Handle(c.Bus, func(context.Context, BrewCoffee) error { panic("no cups") })
	err := c.Receive(t.Context(), c.received(BrewCoffee{}))
	wantError(t, err, "#1: the handler returned a nil *fs.PathError")
	if panicked, ok := errors.AsType[*messenger.PanicError](err); !ok || panicked.Value != "no cups" || !strings.Contains(panicked.Stack, "receive_test.go") {
		t.Errorf("got %v", err)
	}
}

func TestMiddlewareWrapsEachHandlerInOrder(t *testing.T) {
	c := newCafe(t)
	var trail []string
	note := func(name string) messenger.Middleware {
		return func(next messenger.HandlerFunc) messenger.HandlerFunc {
			return func(_ context.Context, e *messenger.Envelope) error {
				trail = append(trail, name+" "+e.Handler())
				return next(t.Context(), e)
			}
		}
	}
	c.Use(note("first"), note("second"))
	messenger.HandleWithResult(c.Bus, func(context.Context, Sweep) (int, error) { return 7, nil }, messenger.Named("h"), messenger.With(note("own")))
	result, _ := messenger.ResultOf[int](c.dispatch(Sweep{}))
	if !slices.Equal(trail, []string{"first h", "second h", "own h"}) || result != 7 {
		t.Errorf("went through %q to the result %d", trail, result)
	}
}

func TestTimeoutIsTheHandlersOrItsTransports(t *testing.T) {
	for own, want := range map[time.Duration]time.Duration{0: time.Minute, time.Second: time.Second, messenger.NoTimeout: time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			c, start := newCafe(t), time.Now()
			messenger.Handle(c.Bus, func(ctx context.Context, _ BrewCoffee) error {
				ctx, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				<-ctx.Done()
				return ctx.Err()
			}, messenger.Timeout(own))
			err := c.Receive(t.Context(), c.received(BrewCoffee{}))
			if time.Since(start) != want || errors.Is(err, messenger.ErrTimeout) != (own != messenger.NoTimeout) {
				t.Errorf("with a timeout of %s, got %v after %s", own, err, time.Since(start))
			}
		})
	}
}

func TestTimeoutHoldsForAHandlerThatLooksLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCafe(t)
		var ended context.Context
		messenger.Handle(c.Bus, func(ctx context.Context, _ BrewCoffee) error {
			ended = ctx
			return nil
		})
		messenger.Handle(c.Bus, func(ctx context.Context, _ BrewCoffee) error {
			time.Sleep(time.Minute)
			return context.Cause(ctx)
		}, messenger.Timeout(time.Second))
		e := c.received(BrewCoffee{})
		wantError(t, c.Receive(t.Context(), e), "timed out after 1s")
		if _, running := e.Deadline(); running || ended.Err() == nil || messenger.EnvelopeFrom(ended) != e {
			t.Error("a handler's context outlived it, or lost its envelope")
		}
	})
}

func TestEndedContextRunsNoFurtherHandler(t *testing.T) {
	c := newCafe(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	messenger.Handle(c.Bus, func(context.Context, BrewCoffee) error {
		cancel(errNoBeans)
		return nil
	})
	messenger.Handle(c.Bus, brew)
	if e := c.received(BrewCoffee{}); !errors.Is(c.Receive(ctx, e), errNoBeans) || len(e.Handled) != 1 {
		t.Errorf("handled by %q", handledBy(e))
	}
}

func TestBatchHandlerGetsWhatMiddlewareLetsThrough(t *testing.T) {
	c := newCafe(t)
	c.Use(func(next messenger.HandlerFunc) messenger.HandlerFunc {
		return func(ctx context.Context, e *messenger.Envelope) error {
			if e.Batched() && e.Message == (BrewCoffee{"skipped"}) {
				return nil
			}
			return next(ctx, e)
		}
	})
	messenger.HandleBatch(c.Bus, 10, time.Second, func(ctx context.Context, orders []BrewCoffee) []error {
		if !slices.Equal(orders, []BrewCoffee{{"a"}, {"b"}}) || messenger.BatchFrom(ctx)[1].ID() != "3" {
			t.Errorf("got %v", orders)
		}
		return []error{nil, errNoBeans}
	})
	errs := c.ReceiveAll(t.Context(), []*messenger.Envelope{c.received(BrewCoffee{"a"}), c.received(BrewCoffee{"skipped"}), c.received(BrewCoffee{"b"})})
	if size, wait := c.Batching("coffee.order"); errs[0] != nil || errs[1] != nil || !errors.Is(errs[2], errNoBeans) || size != 10 || wait != time.Second {
		t.Errorf("got %v from batches of %d within %s", errs, size, wait)
	}
}

func TestBrokenBatchFailsAllItsMessages(t *testing.T) {
	for want, handle := range map[string]func(context.Context, []BrewCoffee) []error{
		"1 results for 2 messages": func(context.Context, []BrewCoffee) []error { return []error{nil} },
		"panic: no cups":           func(context.Context, []BrewCoffee) []error { panic("no cups") },
		"timed out after 10ms": func(ctx context.Context, _ []BrewCoffee) []error {
			<-ctx.Done()
			return []error{ctx.Err(), ctx.Err()}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCafe(t)
			messenger.HandleBatch(c.Bus, 2, 0, handle, messenger.Timeout(10*time.Millisecond))
			for _, err := range c.ReceiveAll(t.Context(), []*messenger.Envelope{c.received(BrewCoffee{}), c.received(BrewCoffee{})}) {
				wantError(t, err, want)
			}
		})
	}
}

// Fault 14: no number of failures overflows the delay.
func TestBackoffStaysWithinItsBounds(t *testing.T) {
	for _, limit := range []time.Duration{time.Hour, 0} {
		backoff := messenger.Backoff{MaxRetries: messenger.Unlimited, Delay: time.Second, Multiplier: 2, MaxDelay: limit, Jitter: 0.1}
		if limit == 0 {
			limit = transport.MaxWait
		}
		for _, failures := range []int{64, 1200, 1_000_000, math.MaxInt32, math.MaxInt} {
			if delay, ok := backoff.Retry(failures, nil); !ok || delay < limit/10*9 || delay > limit {
				t.Errorf("failure %d waits %s, want about %s", failures, delay, limit)
			}
		}
	}
}
