package consumer

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

// maxLoggedError keeps one handler's error from flooding the log.
const maxLoggedError = 2 << 10

func (c *consumer) reportStart() {
	names := make([]string, len(c.lanes))
	for i, l := range c.lanes {
		if names[i] = l.Name; c.weighted {
			names[i] = fmt.Sprintf("%s:%d", l.Name, l.weight)
		}
	}
	c.Logger.Info("worker started", "transports", strings.Join(names, ","), "concurrency", c.Concurrency)
	c.bus.Emit(c.ctx, messenger.Event{Kind: messenger.WorkerStarted})
	if c.Hooks.Started != nil {
		c.Hooks.Started()
	}
}

func (c *consumer) reportStop() {
	c.Logger.Info("worker stopped", "reason", string(c.result.Reason), "handled", c.result.Handled, "failed", c.result.Failed)
	c.bus.Emit(c.ctx, messenger.Event{Kind: messenger.WorkerStopped, Err: c.err})
}

func (c *consumer) reportUnsettled(count int) {
	if count > 0 {
		c.Logger.Warn("could not settle in time, so some messages may be delivered again", "count", count)
	}
}

// publishOutcome leaves the news of a dead letter until the store has it.
func (c *consumer) publishOutcome(e *messenger.Envelope, o *outcome, took time.Duration) {
	event := messenger.Event{Kind: o.kind, Transport: e.Received.Transport.Name, Envelope: e, Err: o.err, Took: took, Delay: o.Delay}
	if o.Action != transport.Dead {
		c.publish(&event)
		return
	}
	c.bus.Emit(c.ctx, event)
	event.Kind = messenger.MessageDead
	o.afterwards = new(event)
}

// publish tells the log and the observers of an event in a message's life.
func (c *consumer) publish(event *messenger.Event) {
	if level := levelOf(event); c.Logger.Enabled(c.ctx, level) {
		text := string(event.Kind)
		if event.Kind == messenger.MessageDead {
			text = "dead letter"
		}
		c.Logger.LogAttrs(c.ctx, level, text, describe(event)...)
	}
	c.bus.Emit(c.ctx, *event)
}

func levelOf(event *messenger.Event) slog.Level {
	switch event.Kind {
	case messenger.MessageDead:
		return slog.LevelError
	case messenger.MessageFailed:
		if _, panicked := errors.AsType[*messenger.PanicError](event.Err); panicked {
			return slog.LevelError
		}
		return slog.LevelWarn
	case messenger.MessageSuperseded, messenger.MessageCancelled, messenger.MessageReleased:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}

func describe(event *messenger.Event) []slog.Attr {
	attrs := identify(event.Transport, event.Envelope.Received.Delivery)
	if attempt := event.Envelope.Attempt(); attempt > 1 || event.Err != nil {
		attrs = append(attrs, slog.Int("attempt", attempt))
	}
	if event.Took > 0 || event.Kind == messenger.MessageHandled {
		attrs = append(attrs, slog.Duration("took", event.Took.Round(time.Microsecond)))
	}
	if event.Kind == messenger.MessageFailed || event.Kind == messenger.MessagePostponed {
		attrs = append(attrs, slog.Duration("retry_in", event.Delay.Round(time.Millisecond)))
	}
	if event.Kind == messenger.MessageFailed || event.Kind == messenger.MessageDead {
		if name := soleCulprit(event); name != "" {
			attrs = append(attrs, slog.String("handler", name))
		}
		attrs = append(attrs, slog.String("error", transport.CleanText(event.Err.Error(), maxLoggedError)))
	}
	if panicked, ok := errors.AsType[*messenger.PanicError](event.Err); ok {
		attrs = append(attrs, slog.String("stack", panicked.Stack))
	}
	return attrs
}

// soleCulprit names the one handler that failed beside others that succeeded.
// If several fail, their error names them.
func soleCulprit(event *messenger.Event) string {
	if e := event.Envelope; len(e.Handled)+len(e.Received.Handled) > 0 {
		if failures, _ := errors.AsType[messenger.Failures](event.Err); len(failures) == 1 {
			return failures[0].Handler
		}
	}
	return ""
}

func identify(transportName string, d *transport.Delivery) []slog.Attr {
	attrs := append(make([]slog.Attr, 0, 8), slog.String("type", d.Type), slog.String("id", d.ID), slog.String("transport", transportName))
	if d.Key != "" {
		attrs = append(attrs, slog.String("key", d.Key))
	}
	return attrs
}

// reportRefused cannot tell a repeated settle that came too late from one whose first try was applied.
func (c *consumer) reportRefused(s *source, refused []*transport.Delivery, repeated bool) {
	text := "settle refused, as this worker no longer holds the message"
	if repeated {
		text = "settle refused when repeated: either an unanswered try was applied, or this worker lost the message"
	}
	for _, d := range refused {
		c.Logger.LogAttrs(c.ctx, slog.LevelWarn, text, identify(s.lanes[d.Queue].Name, d)...)
	}
}

func (c *consumer) reportSuperseded(s *source, superseded []transport.Superseded) {
	for _, m := range superseded {
		e := c.transportOf(s, m.Queue).Open(&transport.Delivery{
			ID: m.ID, Message: transport.Message{Queue: m.Queue, Type: m.Type, Key: m.Key, KeyMode: transport.Latest},
		})
		c.publish(&messenger.Event{Kind: messenger.MessageSuperseded, Transport: e.Received.Transport.Name, Envelope: e})
	}
}

// transportOf also serves queues that are not consumed, such as the failure
// transport's, whose dead letters can be superseded too.
func (c *consumer) transportOf(s *source, queue string) *messenger.Transport {
	if l := s.lanes[queue]; l != nil {
		return l.Transport
	}
	return &messenger.Transport{Name: queue, Queue: queue, Store: s.store}
}

func (c *consumer) reportStuck(t *task) {
	next := "waiting for it"
	if c.Hooks.Abandon != nil {
		next = "this process will be replaced"
	}
	c.Logger.LogAttrs(c.ctx, slog.LevelError, "a handler ignores the end of its context; "+next, identify(t.lane.Name, t.first())...)
}
