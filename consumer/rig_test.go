package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

var errDown = errors.New("connection refused")

// A job's handler takes Takes, or returns when its context ends.
type job struct {
	Name  string        `json:"name"`
	Takes time.Duration `json:"takes"`
}

func (job) MessageType() string { return "job" }

// A rig is a bus with the transports high, low and failed, on a fake clock.
// High is in the store first and low in second; most tests make them one.
type rig struct {
	*testing.T
	bus           *messenger.Bus
	first, second *spy
	// act, if set, takes the place of what a job's handler does.
	act func(ctx context.Context, j job) error

	mu      sync.Mutex
	started []string
	events  []messenger.Event
	log     bytes.Buffer
}

type setup func(r *rig, high, low, failed *messenger.Transport)

func twoStores(r *rig, _, low, _ *messenger.Transport) {
	r.second = newSpy()
	low.Store = r.second
}

func timeout(d time.Duration) setup {
	return func(_ *rig, high, _, _ *messenger.Transport) { high.Timeout = d }
}

func retries(n int) setup {
	return func(_ *rig, high, _, _ *messenger.Transport) {
		high.Retry = messenger.Backoff{MaxRetries: n, Delay: time.Second, Multiplier: 2}
	}
}

func bubble(t *testing.T, test func(r *rig), setups ...setup) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, first: newSpy()}
		r.second = r.first
		transports := []messenger.Transport{
			{Name: "high", Store: r.first, Failure: "failed"},
			{Name: "low", Store: r.first, Failure: "failed"},
			{Name: "failed", Store: r.first},
		}
		for _, setup := range setups {
			setup(r, &transports[0], &transports[1], &transports[2])
		}
		var err error
		r.bus, err = messenger.New(messenger.Options{Transports: transports})
		r.must(err)
		messenger.Handle(r.bus, r.handle, messenger.Named("main"))
		r.bus.Observe(func(_ context.Context, event messenger.Event) {
			r.locked(func() { r.events = append(r.events, event) })
		})
		test(r)
	})
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) handle(ctx context.Context, j job) error {
	r.locked(func() { r.started = append(r.started, j.Name) })
	if r.act != nil {
		return r.act(ctx, j)
	}
	return j.do(ctx)
}

func (j job) do(ctx context.Context) error {
	if j.Takes == 0 {
		return nil
	}
	select {
	case <-time.After(j.Takes):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *rig) logger() *slog.Logger { return slog.New(slog.NewTextHandler(r, nil)) }

// Write collects the log.
func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) send(to string, m messenger.Message, stamps ...messenger.Stamp) string {
	r.Helper()
	e, err := r.bus.Dispatch(context.Background(), m, append(stamps, messenger.To(to))...)
	r.must(err)
	return e.ID()
}

// fill sends n jobs named for their transport and number, and returns the names.
func (r *rig) fill(to string, n int, takes time.Duration) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = to + strconv.Itoa(i)
		r.send(to, job{names[i], takes})
	}
	return names
}

func (r *rig) starts() (names []string) {
	synctest.Wait()
	r.locked(func() { names = slices.Clone(r.started) })
	return names
}

func (r *rig) wantStarts(want ...string) {
	r.Helper()
	if got := r.starts(); !slices.Equal(got, want) {
		r.Errorf("started %d: %q, want %d: %q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func (r *rig) countStarts(prefix string) int {
	return len(slices.DeleteFunc(r.starts(), func(name string) bool { return !strings.HasPrefix(name, prefix) }))
}

func (r *rig) kinds() (kinds []messenger.EventKind) {
	synctest.Wait()
	r.locked(func() {
		for _, event := range r.events {
			kinds = append(kinds, event.Kind)
		}
	})
	return kinds
}

func (r *rig) wantLogged(times int, text string) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Count(r.log.String(), text); got != times {
		r.Errorf("logged %q %d times, want %d:\n%.3000s", text, got, times, r.log.String())
	}
}

// only returns the one message of a queue.
func (r *rig) only(s *spy, queue string) *transport.Delivery {
	r.Helper()
	return r.wantLeft(s, queue, 1)[0]
}

func (r *rig) wantLeft(s *spy, queue string, n int) []*transport.Delivery {
	r.Helper()
	synctest.Wait()
	left := s.Messages(queue)
	if len(left) != n {
		r.Fatalf("%s holds %d messages, want %d", queue, len(left), n)
	}
	return left
}

func (r *rig) held(queue string) int {
	synctest.Wait()
	depths, err := r.first.Depth(r.Context(), []string{queue})
	r.must(err)
	return int(depths[0].Running)
}

// A worker is a call of Run in the background.
type worker struct {
	*rig
	interrupt context.CancelFunc
	began     time.Time
	done      chan struct{}
	result    consumer.Result
	err       error
	took      time.Duration
}

// start consumes high and then low unless told otherwise, until the test ends.
func (r *rig) start(options consumer.Options) *worker {
	if options.Transports == nil {
		options.Transports = []consumer.Transport{{Name: "high"}, {Name: "low"}}
	}
	if options.Logger == nil {
		options.Logger = r.logger()
	}
	ctx, interrupt := context.WithCancel(r.Context())
	w := &worker{rig: r, interrupt: interrupt, began: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.result, w.err = consumer.Run(ctx, r.bus, options)
		w.took = time.Since(w.began)
	}()
	r.Cleanup(func() { <-w.done })
	return w
}

func (w *worker) wait() {
	w.Helper()
	select {
	case <-w.done:
	case <-time.After(3 * time.Hour):
		w.Fatal("the worker did not stop")
	}
}

func (w *worker) wantStop(reason consumer.Reason) *worker {
	w.Helper()
	if w.wait(); w.err != nil || w.result.Reason != reason {
		w.Fatalf("stopped with %q and the error %v, want %q", w.result.Reason, w.err, reason)
	}
	return w
}

func (w *worker) between(least, most time.Duration) {
	w.Helper()
	if w.took < least || w.took > most {
		w.Errorf("ran for %s, want %s to %s", w.took, least, most)
	}
}

func (r *rig) drain(options consumer.Options) *worker {
	r.Helper()
	options.StopWhenEmpty = true
	return r.start(options).wantStop(consumer.Empty)
}
