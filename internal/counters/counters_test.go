package counters_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/counters"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

type ledger struct {
	mu             sync.Mutex
	down, hanging  bool
	writes, widest int
	sum            sqlqueue.Counts
}

func (l *ledger) AddCounts(ctx context.Context, counts map[sqlqueue.Series]*sqlqueue.Counts) error {
	if l.hanging {
		<-ctx.Done()
		return ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writes, l.widest = l.writes+1, max(l.widest, len(counts)); l.down {
		return errors.New("the database is away")
	}
	for _, c := range counts {
		l.sum.Add(*c)
	}
	return nil
}

func (l *ledger) after(d time.Duration, look func()) {
	time.Sleep(d)
	l.mu.Lock()
	defer l.mu.Unlock()
	look()
}

// handled is the event of a message that waited 2 s and took 1 s.
func handled(kind string) messenger.Event {
	d := &transport.Delivery{Message: transport.Message{Type: kind, DueAt: time.Now().Add(-3 * time.Second)}}
	return messenger.Event{Kind: messenger.MessageHandled, Transport: "high", Envelope: new(messenger.Transport).Open(d), Took: time.Second}
}

func TestCountsAreWrittenSoonAndAtCloseAndNeverWhileIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		r := counters.New(l, slog.Default())
		r.Observe(t.Context(), messenger.Event{Kind: messenger.WorkerStarted})
		time.Sleep(time.Hour)
		r.Observe(t.Context(), handled("a"))
		r.Observe(t.Context(), handled("a"))
		for _, wait := range []time.Duration{5 * time.Second, time.Hour} {
			l.after(wait, func() {
				if want := (sqlqueue.Counts{Handled: 2, HandlerSeconds: 2, WaitSeconds: 4}); l.writes != 1 || l.sum != want {
					t.Errorf("after %v, %d writes of %+v; want one of %+v", wait, l.writes, l.sum, want)
				}
			})
		}
		r.Observe(t.Context(), handled("a"))
		if r.Close(); l.sum.Handled != 3 {
			t.Errorf("Close left %+v", l.sum)
		}
	})
}

func TestAnOutageLosesNoCountHoweverManyTypesArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &ledger{down: true}
		r := counters.New(l, slog.Default())
		defer r.Close()
		for i := range 5000 {
			r.Observe(t.Context(), handled(strconv.Itoa(i)))
			time.Sleep(10 * time.Millisecond)
		}
		l.after(0, func() { l.down = false })
		l.after(5*time.Second, func() {
			if l.sum.Handled != 5000 || l.widest > sqlqueue.MaxSeries+1 {
				t.Errorf("wrote %d in up to %d series", l.sum.Handled, l.widest)
			}
		})
	})
}

func TestADatabaseThatHangsDelaysAnExitByASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := counters.New(&ledger{hanging: true}, slog.Default())
		r.Observe(t.Context(), handled("a"))
		began := time.Now()
		if r.Close(); time.Since(began) > time.Second {
			t.Errorf("Close took %v", time.Since(began))
		}
	})
}

func BenchmarkTheEventsOfOneMessage(b *testing.B) {
	r := counters.New(new(ledger), slog.Default())
	defer r.Close()
	done := handled("coffee.order")
	received := messenger.Event{Kind: messenger.MessageReceived, Transport: done.Transport, Envelope: done.Envelope}
	for b.Loop() {
		r.Observe(b.Context(), received)
		r.Observe(b.Context(), done)
	}
}
