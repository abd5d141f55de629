package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/handlers"
	"github.com/messenger/messenger/tracing"
	"github.com/messenger/messenger/transport/memory"
)

var order = messenger.Raw{Type: "coffee.order"}

type system struct {
	*messenger.Bus
	store *memory.Store
	spans *tracetest.SpanRecorder
}

func newSystem(t *testing.T) system {
	s := system{store: memory.New(memory.Options{}), spans: tracetest.NewSpanRecorder()}
	var err error
	s.Bus, err = messenger.New(messenger.Options{
		Transports: []messenger.Transport{{Name: "async", Store: s.store}},
		Routes:     []messenger.Route{{Type: order.Type, Transports: []string{"async"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	tracing.Instrument(s.Bus, sdk.NewTracerProvider(sdk.WithSpanProcessor(s.spans)))
	return s
}

// deliver dispatches an order and handles it as another process would, with nothing but what was stored.
func (s system) deliver(ctx context.Context, t *testing.T, stamps ...messenger.Stamp) error {
	if _, err := s.Dispatch(ctx, order, stamps...); err != nil {
		t.Fatal(err)
	}
	async, _ := s.Transport("async")
	return s.Receive(t.Context(), async.Open(s.store.Messages("async")[0]))
}

func traceparentOf(span trace.SpanContext) string {
	return fmt.Sprintf("00-%s-%s-01", span.TraceID(), span.SpanID())
}

func TestTraceRunsFromCallerToCommand(t *testing.T) {
	s := newSystem(t)
	var inHandler trace.SpanContext
	messenger.HandleRaw(s.Bus, order.Type, func(ctx context.Context, _ *messenger.Envelope) error {
		inHandler = trace.SpanContextFromContext(ctx)
		return nil
	})
	messenger.HandleRaw(s.Bus, order.Type, handlers.NewExec(handlers.Command{Args: []string{"sh", "-c", `echo $TRACEPARENT $TRACESTATE >&2; exit 1`}}).Handle)
	state, _ := trace.ParseTraceState("shop=1")
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, TraceState: state})

	err := s.deliver(trace.ContextWithSpanContext(t.Context(), caller), t)

	spans := s.spans.Ended()
	dispatch, first, second := spans[0], spans[1], spans[2]
	if dispatch.Name() != "dispatch coffee.order" || dispatch.SpanKind() != trace.SpanKindProducer || !dispatch.Parent().Equal(caller) {
		t.Errorf("the dispatch is %q, a %s under %v", dispatch.Name(), dispatch.SpanKind(), dispatch.Parent())
	}
	for _, span := range spans[1:] {
		if span.Name() != "handle coffee.order" || span.SpanKind() != trace.SpanKindConsumer || span.Parent().SpanID() != dispatch.SpanContext().SpanID() {
			t.Errorf("a handler is %q, a %s under %v", span.Name(), span.SpanKind(), span.Parent())
		}
	}
	for _, span := range spans {
		if !slices.Contains(span.Attributes(), attribute.String("messaging.destination.name", "async")) {
			t.Errorf("%s has %v", span.Name(), span.Attributes())
		}
	}
	if !inHandler.Equal(first.SpanContext()) {
		t.Error("the handler's context lacks its span")
	}
	if want := traceparentOf(second.SpanContext()) + " shop=1"; !strings.HasSuffix(fmt.Sprint(err), want) {
		t.Errorf("the command saw %q, want %q", err, want)
	}
}

func TestAMessageKeepsItsOwnTraceparent(t *testing.T) {
	s := newSystem(t)
	messenger.HandleRaw(s.Bus, order.Type, func(context.Context, *messenger.Envelope) error { return nil })
	const own = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	if err := s.deliver(t.Context(), t, messenger.Header("traceparent", own)); err != nil {
		t.Fatal(err)
	}
	if got := traceparentOf(s.spans.Ended()[1].Parent()); got != own {
		t.Errorf("the handler's parent is %s", got)
	}
}

func TestABatchSharesOneSpan(t *testing.T) {
	s := newSystem(t)
	if _, err := messenger.DispatchAll(t.Context(), s.Bus, []messenger.Raw{order, order}); err != nil {
		t.Fatal(err)
	}
	want := traceparentOf(s.spans.Ended()[0].SpanContext())
	stored := s.store.Messages("async")
	if len(s.spans.Ended()) != 1 || stored[0].Headers["traceparent"] != want || stored[1].Headers["traceparent"] != want {
		t.Errorf("got %v and %v, want %s", stored[0].Headers, stored[1].Headers, want)
	}
}

func TestOnlyFailuresAreErrors(t *testing.T) {
	for name, c := range map[string]struct {
		result func() error
		want   codes.Code
	}{
		"done":      {func() error { return nil }, codes.Unset},
		"postponed": {func() error { return messenger.Postpone(time.Second) }, codes.Unset},
		"permanent": {func() error { return messenger.Permanent(errors.New("no")) }, codes.Error},
		"panic":     {func() error { panic("no") }, codes.Error},
	} {
		s := newSystem(t)
		messenger.HandleRaw(s.Bus, order.Type, func(context.Context, *messenger.Envelope) error { return c.result() })
		err := s.deliver(t.Context(), t)
		if got := s.spans.Ended()[1].Status().Code; got != c.want || (err == nil) != (name == "done") {
			t.Errorf("%s: status %s and error %v", name, got, err)
		}
	}
}
