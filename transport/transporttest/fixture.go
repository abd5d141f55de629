package transporttest

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
)

const (
	patience     = 30 * time.Second
	pollInterval = 5 * time.Millisecond
	// emptyClaims is how many claims in a row must find nothing to show that nothing is there.
	emptyClaims = 8
)

// A fixture is one case's store.
type fixture struct {
	*testing.T
	settings
	store transport.Store
}

// message returns a message that [label] knows by its name.
func message(queue, name string) transport.Message {
	return transport.Message{Queue: queue, Type: "test.message", Body: []byte(strconv.Quote(name))}
}

func keyed(name, key string, mode transport.KeyMode) transport.Message {
	m := message(High, name)
	m.Key, m.KeyMode = key, mode
	return m
}

func delayed(m transport.Message, delay time.Duration) transport.Message {
	m.Delay = delay
	return m
}

func label(d *transport.Delivery) string { return strings.Trim(string(d.Body), `"`) }

func labels(deliveries []*transport.Delivery) []string {
	names := make([]string, len(deliveries))
	for i, d := range deliveries {
		names[i] = label(d)
	}
	return names
}

// moment is a delay that the store can tell from none.
func (f *fixture) moment() time.Duration { return max(100*time.Millisecond, 2*f.granularity) }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			f.Fatalf("waited %s for %s", patience, what)
		}
	}
}

func (f *fixture) wantWaited(since time.Time, delay time.Duration) {
	f.Helper()
	if waited := time.Since(since); waited < delay-f.granularity {
		f.Errorf("claimed after %s, want at least %s", waited, delay)
	}
}

func (f *fixture) send(messages ...transport.Message) []transport.Receipt {
	f.Helper()
	receipts, err := f.store.Send(f.Context(), messages)
	f.must(err)
	if len(receipts) != len(messages) {
		f.Fatalf("got %d receipts for %d messages", len(receipts), len(messages))
	}
	return receipts
}

func (f *fixture) depth(queues ...string) []transport.Depth {
	f.Helper()
	depths, err := f.store.Depth(f.Context(), queues)
	f.must(err)
	if len(depths) != len(queues) {
		f.Fatalf("got %d depths for %d queues", len(depths), len(queues))
	}
	return depths
}

// A worker is a lease that is kept until stop, or the end of the case.
type worker struct {
	*fixture
	lease      transport.Lease
	queues     []string
	stop       func()
	superseded []transport.Superseded
}

func (f *fixture) worker(queues ...string) *worker {
	lease := f.store.Lease(transport.Worker{ID: 1 + rand.Int64N(1<<52), Host: "test", PID: os.Getpid(), Queues: queues})
	ctx, cancel := context.WithCancel(context.Background())
	kept := make(chan error, 1)
	go func() { kept <- lease.Keep(ctx, func(transport.Notice) {}) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-kept; err != nil {
			f.Errorf("Keep: %v", err)
		}
	})
	f.Cleanup(stop)
	return &worker{fixture: f, lease: lease, queues: queues, stop: stop}
}

func (w *worker) asking(count int) transport.Claim {
	return transport.Claim{Queues: w.queues, Count: count, Ready: count, Bytes: 8 << 20}
}

func (w *worker) claim(claim transport.Claim) []*transport.Delivery {
	w.Helper()
	claimed, err := w.lease.Claim(w.Context(), claim)
	w.must(err)
	if len(claimed.Deliveries) > claim.Count {
		w.Fatalf("a claim of %d gave %d messages", claim.Count, len(claimed.Deliveries))
	}
	w.superseded = append(w.superseded, claimed.Superseded...)
	return claimed.Deliveries
}

// take claims until it has n messages, since any one claim may come back short.
func (w *worker) take(n int) (got []*transport.Delivery) {
	w.Helper()
	w.eventually(strconv.Itoa(n)+" messages", func() bool {
		got = append(got, w.claim(w.asking(n-len(got)))...)
		return len(got) == n
	})
	return got
}

// want takes the named messages, in this order.
func (w *worker) want(names ...string) []*transport.Delivery {
	w.Helper()
	got := w.take(len(names))
	if !slices.Equal(labels(got), names) {
		w.Fatalf("claimed %.40q, want %.40q", labels(got), names)
	}
	return got
}

func (w *worker) wantOne(name string) *transport.Delivery {
	w.Helper()
	return w.want(name)[0]
}

func (w *worker) wantNothing() {
	w.Helper()
	for range emptyClaims {
		if got := w.claim(w.asking(10)); len(got) > 0 {
			w.Fatalf("claimed %.40q, want nothing", labels(got))
		}
		time.Sleep(pollInterval)
	}
}

// settle wants all the settlements to be accepted.
func (w *worker) settle(settlements ...transport.Settlement) {
	w.Helper()
	settled, err := w.lease.Settle(w.Context(), settlements)
	w.must(err)
	if len(settled.Refused) > 0 {
		w.Fatalf("the store refused to settle %.40q", labels(settled.Refused))
	}
	w.superseded = append(w.superseded, settled.Superseded...)
}

func (w *worker) drained() bool {
	w.Helper()
	drained, err := w.lease.Drained(w.Context())
	w.must(err)
	return drained
}

func done(d *transport.Delivery) transport.Settlement {
	return transport.Settlement{Delivery: d, Action: transport.Done}
}

func release(d *transport.Delivery) transport.Settlement {
	return transport.Settlement{Delivery: d, Action: transport.Release}
}

func cancel(d *transport.Delivery) transport.Settlement {
	return transport.Settlement{Delivery: d, Action: transport.Cancel}
}

func retry(d *transport.Delivery, delay time.Duration) transport.Settlement {
	return transport.Settlement{Delivery: d, Action: transport.Retry, Delay: delay, Record: record("")}
}

func dead(d *transport.Delivery) transport.Settlement {
	return transport.Settlement{Delivery: d, Action: transport.Dead, Queue: Failed, Record: record(d.Queue)}
}

func record(origin string) transport.Record {
	attempt := transport.Attempt{At: time.Unix(1_700_000_000, 0), Host: "test", Error: `no "beans" \ left`, Stack: "brew()\n\tcafe.go:1"}
	return transport.Record{Origin: origin, Failures: 2, Handled: []string{"first", "pkg.(*T).Second"}, History: transport.History{attempt}}
}

func (f *fixture) wantRecord(got, want transport.Record) {
	f.Helper()
	sameAttempt := func(a, b transport.Attempt) bool {
		return a.At.Equal(b.At) && a.Host == b.Host && a.Error == b.Error && a.Stack == b.Stack
	}
	if got.Origin != want.Origin || got.Failures != want.Failures ||
		!slices.Equal(got.Handled, want.Handled) || !slices.EqualFunc(got.History, want.History, sameAttempt) {
		f.Errorf("the record is %+v, want %+v", got, want)
	}
}

func (f *fixture) wantUncharged(d *transport.Delivery) {
	f.Helper()
	f.wantRecord(d.Record, transport.Record{})
	if d.Crashes != 0 || d.LoneCrashes != 0 {
		f.Errorf("%s has %d crashes, %d of them alone, want none", label(d), d.Crashes, d.LoneCrashes)
	}
}

// wantSameID holds only stores with [transport.Listing] to one id for life.
func (f *fixture) wantSameID(got, want string) {
	f.Helper()
	if got == "" || f.store.Abilities().Has(transport.Listing) && got != want {
		f.Errorf("the id is %q, want %q", got, want)
	}
}
