// Package tracing carries an OpenTelemetry trace from a dispatch to its handlers.
//
//	tracing.Instrument(bus, otel.GetTracerProvider())
//
// The trace travels in the message's W3C traceparent and tracestate headers,
// which producers in any language can set, and the ready-made handlers pass on.
package tracing

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/messenger/messenger"
)

const scope = "github.com/messenger/messenger/tracing"

// The attributes of spans. Those under "messaging." are OpenTelemetry's conventions.
const (
	keySystem      = attribute.Key("messaging.system")
	keyOperation   = attribute.Key("messaging.operation.type")
	keyDestination = attribute.Key("messaging.destination.name")
	keyID          = attribute.Key("messaging.message.id")
	keyBatchSize   = attribute.Key("messaging.batch.message_count")
	keyType        = attribute.Key("messenger.message.type")
	keyHandler     = attribute.Key("messenger.handler")
	keyAttempt     = attribute.Key("messenger.attempt")
	keyAdvice      = attribute.Key("messenger.advice")
)

var (
	system = keySystem.String("messenger")
	w3c    propagation.TraceContext

	errPanic = errors.New("panic")
)

// Instrument adds [Dispatch] and [Handle] to a bus. Call it before adding other
// middleware, so that the spans cover that too.
func Instrument(bus *messenger.Bus, provider trace.TracerProvider) {
	bus.UseOnDispatch(Dispatch(provider))
	bus.Use(Handle(provider))
}

// Dispatch makes a producer span of each dispatch or batch, and stamps it on
// each message that has no traceparent header of its own.
func Dispatch(provider trace.TracerProvider) messenger.DispatchMiddleware {
	tracer := provider.Tracer(scope)
	return func(next messenger.DispatchFunc) messenger.DispatchFunc {
		return func(ctx context.Context, envelopes []*messenger.Envelope) error {
			name, attributes := describeDispatch(envelopes)
			ctx, span := tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attributes...))
			for _, e := range envelopes {
				if e.Header("traceparent") == "" {
					w3c.Inject(ctx, headers{e})
				}
			}
			return within(span, func() error {
				err := next(ctx, envelopes)
				if len(envelopes) == 1 && len(envelopes[0].Sent) > 0 {
					span.SetAttributes(keyDestination.String(envelopes[0].Sent[0].Transport), keyID.String(envelopes[0].ID()))
				}
				return err
			})
		}
	}
}

func describeDispatch(envelopes []*messenger.Envelope) (name string, attributes []attribute.KeyValue) {
	attributes = []attribute.KeyValue{system, keyOperation.String("send")}
	if len(envelopes) != 1 {
		return "dispatch", append(attributes, keyBatchSize.Int(len(envelopes)))
	}
	messageType := envelopes[0].MessageType()
	return "dispatch " + messageType, append(attributes, keyType.String(messageType))
}

// Handle makes a consumer span of each call of a handler, as a child of the
// span in the message's headers. During the call, the headers name the new span.
func Handle(provider trace.TracerProvider) messenger.Middleware {
	tracer := provider.Tracer(scope)
	return func(next messenger.HandlerFunc) messenger.HandlerFunc {
		return func(ctx context.Context, e *messenger.Envelope) error {
			ctx, span := tracer.Start(w3c.Extract(ctx, headers{e}), "handle "+e.MessageType(),
				trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(describeCall(e)...))

			// The stamps come off again, so that the message's next handler is a sibling and not a child.
			from := len(e.Stamps)
			w3c.Inject(ctx, headers{e})
			to := len(e.Stamps)
			defer func() { e.Stamps = slices.Delete(e.Stamps, from, to) }()

			return within(span, func() error { return next(ctx, e) })
		}
	}
}

func describeCall(e *messenger.Envelope) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		system, keyOperation.String("process"),
		keyType.String(e.MessageType()), keyHandler.String(e.Handler()), keyAttempt.Int(e.Attempt()),
	}
	if e.Received != nil {
		attributes = append(attributes, keyDestination.String(e.Received.Transport.Name), keyID.String(e.ID()))
	}
	return attributes
}

// within ends the span with the result of run, also if that panics.
func within(span trace.Span, run func() error) (err error) {
	err = errPanic
	defer func() {
		record(span, err)
		span.End()
	}()
	return run()
}

func record(span trace.Span, err error) {
	if advice, ok := errors.AsType[*messenger.Advice](err); ok {
		span.SetAttributes(keyAdvice.String(string(advice.Kind)))
		if advice.Kind == messenger.AdvisePostpone || advice.Kind == messenger.AdviseThrottle {
			return // waiting is not failing
		}
	}
	if err != nil {
		span.RecordError(err)
		span.SetStatus(codes.Error, err.Error())
	}
}

// headers lets a propagator read and stamp an envelope.
type headers struct{ envelope *messenger.Envelope }

func (h headers) Get(name string) string { return h.envelope.Header(name) }
func (h headers) Set(name, value string) { h.envelope.Stamp(messenger.Header(name, value)) }
func (h headers) Keys() []string         { return w3c.Fields() }
