package app_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/internal/testenv"
)

func TestConsumeHandlesExactlyItsLimitInPriorityOrder(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		a := open(t, "database: "+dsn+`
transports: {high: {}, low: {queue_name: slow}, inline: "sync://"}
routing: {"high.*": high, "low.*": low}`)
		handled := record(a)
		dispatch(t, a, "low.1", "low.2", "high.1", "high.2")

		result, err := a.Consume(t.Context(), []string{"inline", "high", "low"}, app.Limit(3))
		must(t, err)
		if want := []string{"high.1", "high.2", "low.1"}; !slices.Equal(*handled, want) || result.Reason != consumer.MessageLimit {
			t.Errorf("handled %v, then %q; want %v", *handled, result.Reason, want)
		}
		if due := depth(t, a, "slow").Due; due != 1 {
			t.Errorf("%d messages are left; want 1", due)
		}
	})
}

func TestConsumeSaysWhichTransportsToName(t *testing.T) {
	t.Parallel()
	a := open(t, `transports: {high: {}, low: {}, inline: "sync://"}`)
	for want, names := range map[string][]string{
		"first: high low":     nil,
		`did you mean "high"`: {"hihg"},
		"nothing to consume":  {"inline"},
		"a weight is":         {"high:0"},
	} {
		_, err := a.Consume(t.Context(), names)
		wantError(t, err, want)
	}
}

func TestAnAppInMemoryNeedsNoDatabase(t *testing.T) {
	t.Parallel()
	a := open(t, `{transports: {jobs: "in-memory://", failed: "in-memory://", inline: "sync://"}, routing: {later: jobs, now: inline}}`)
	handled := record(a)
	dispatch(t, a, "later", "now")
	_, err := a.Consume(t.Context(), nil, app.StopWhenEmpty())
	must(t, err)
	if want := []string{"now", "later"}; !slices.Equal(*handled, want) {
		t.Errorf("handled %v; want %v", *handled, want)
	}
	file, _ := a.Config.SQLiteFile()
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a database was made: %v", err)
	}
}

func TestStopWorkersReachesOnlyAConsumerThatAsked(t *testing.T) {
	t.Parallel()
	a := open(t, `transports: {async: {}}`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reasons := make(chan consumer.Reason, 2)
	for _, option := range []app.ConsumeOption{app.Stoppable(), app.Concurrency(2)} {
		go func() {
			result, _ := a.Consume(ctx, nil, option)
			reasons <- result.Reason
		}()
	}
	testenv.Eventually(t, "both to register", func() bool {
		workers, _ := a.Store.Workers(ctx)
		return len(workers) == 2
	})
	asked, err := a.Store.StopWorkers(ctx, "")
	must(t, err)
	first := <-reasons
	cancel()
	if second := <-reasons; len(asked) != 1 || first != consumer.StopRequested || second != consumer.Interrupted {
		t.Errorf("%d were asked; they ended with %q and %q", len(asked), first, second)
	}
}

func TestBackgroundJobsLastAsLongAsTheConsumer(t *testing.T) {
	t.Parallel()
	a := open(t, `{transports: {async: {}}, routing: {"*": async}}`)
	handled, ended := record(a), false
	a.Background(func(ctx context.Context) error {
		_, err := a.Bus.Dispatch(ctx, messenger.Raw{Type: "from.job"})
		<-ctx.Done()
		ended = true
		return err
	})
	_, err := a.Consume(t.Context(), nil, app.Limit(1))
	must(t, err)
	if len(*handled) != 1 || !ended {
		t.Errorf("handled %v; the job ended: %v", *handled, ended)
	}
}

type failingHandler struct{ calls, closed int }

func (h *failingHandler) Handle(context.Context, *messenger.Envelope) error {
	h.calls++
	return errors.New("out of beans")
}

func (h *failingHandler) Close() error {
	h.closed++
	return nil
}

func TestAConfigHandlerOverridesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	handler := new(failingHandler)
	a := open(t, `
transports: {async: {retry_strategy: {max_retries: 50, delay: 1ms}, failure_transport: dead}, dead: {}}
routing: {"*": async}
handlers: {a: {exec: [brew], timeout: none, retry_strategy: {max_retries: 2}}}`,
		app.WithHandlers(func(*app.App, config.Handler) (app.Handler, error) { return handler, nil }))
	info := a.Bus.Handlers()[0]
	if retry, _ := info.Retry.(messenger.Backoff); info.Name != "exec" || info.Timeout != messenger.NoTimeout || retry.Delay != time.Millisecond {
		t.Errorf("the handler is %+v", info)
	}

	dispatch(t, a, "a")
	_, err := a.Consume(t.Context(), nil, app.Limit(3))
	must(t, err)
	dead := depth(t, a, "dead").Due
	must(t, a.Close())
	if handler.calls != 3 || dead != 1 || handler.closed != 1 {
		t.Errorf("got %+v and %d dead letters; want 3 calls, 1 close and 1 dead letter", handler, dead)
	}
}
