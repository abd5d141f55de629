package amqp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/broker"
	"github.com/messenger/messenger/transport/serializer"
)

// RoutingKey is a stamp that picks a message's queues on a direct or topic
// exchange. A received message has it too, through retries and dead letters.
type RoutingKey string

// StampName makes it a stamp.
func (RoutingKey) StampName() string { return "routing-key" }

const (
	routingKeyHeader = "Stamp-routing-key"
	// queueHeader names the queue that a message came from, where its transport has several.
	queueHeader       = transport.Carried + "Queue"
	contentTypeHeader = "Content-Type"
	// maxHeaderBytes leaves room for the other properties in the one frame that all must fit.
	maxHeaderBytes = 120 << 10
)

// pack writes a message that is new to this store.
func (l *layout) pack(m *transport.Message) (parcel, error) {
	encoded, err := l.format.Encode(m)
	if err != nil {
		return parcel{}, err
	}
	for name := range encoded.Headers {
		if len(name) > maxShortString && m.Origin == "" {
			return parcel{}, fmt.Errorf("the header name %.40q... is over RabbitMQ's limit of 255 bytes", name)
		}
	}
	wait := broker.Wait(m)
	if wait > maxDelay {
		return parcel{}, errors.New("the delay is over the limit of 9 years on RabbitMQ: use a transport in the database")
	}
	p := parcel{route: l.routeOf(m), Publishing: amqp091.Publishing{MessageId: broker.NewID(), Timestamp: time.Now()}}
	p.delay = roundDelay(wait, time.Second)
	p.fill(encoded)
	return p, p.check()
}

// routeOf sends a message with a past, such as a dead letter that is retried,
// to one queue: the others behind the exchange have had their copies.
func (l *layout) routeOf(m *transport.Message) route {
	switch from := m.Headers[queueHeader]; {
	case m.Origin != "" && !l.format.Reads(m):
		return route{layout: l, key: l.exchange.name + broker.Unreadable, direct: true}
	case l.reads(from):
		return route{layout: l, key: from, direct: true}
	case len(l.queues) == 1 && len(m.History) > 0, len(l.queues) > 0 && m.Origin != "":
		return route{layout: l, key: l.queues[0].name, direct: true}
	}
	key, stamped := m.Headers[routingKeyHeader]
	if !stamped {
		return route{layout: l, key: l.defaultKey}
	}
	if strings.HasPrefix(key, `"`) {
		_ = json.Unmarshal([]byte(key), &key) // a stamp is JSON, and a header typed by hand is not
	}
	return route{layout: l, key: key}
}

// repack writes a delivery again, for the queue that it came from.
func (h *hold) repack(s *transport.Settlement) parcel {
	raw := &h.raw
	p := parcel{
		route: route{layout: h.feed.layout, key: h.feed.queue, direct: true, delay: roundDelay(min(s.Delay, maxDelay), maxDelay)},
		Publishing: amqp091.Publishing{
			MessageId: s.Delivery.ID, Timestamp: s.Delivery.CreatedAt, Priority: raw.Priority, ContentEncoding: raw.ContentEncoding,
			CorrelationId: raw.CorrelationId, ReplyTo: raw.ReplyTo, Type: raw.Type, AppId: raw.AppId,
		},
	}
	p.fill(broker.Rewrite(s))
	for name, value := range raw.Headers {
		if _, isText := value.(string); !isText && p.Headers[name] != nil {
			p.Headers[name] = value
		}
	}
	return p
}

func (p *parcel) fill(e serializer.Encoded) {
	p.Body, p.DeliveryMode, p.Headers = e.Body, amqp091.Persistent, make(amqp091.Table, len(e.Headers))
	size := 0
	for name, value := range e.Headers {
		switch {
		case name == contentTypeHeader && len(value) <= maxShortString:
			p.ContentType = value
		case name != queueHeader && len(name) <= maxShortString:
			p.Headers[name] = value
			size += len(name) + len(value) + 6
		}
	}
	if size > maxHeaderBytes { // PHP's stack traces, at 10 KB for each failure
		maps.DeleteFunc(p.Headers, func(name string, _ any) bool { return strings.HasSuffix(name, `\ErrorDetailsStamp`) })
	}
}

// unpack reads a message, and notes in its headers where it came from.
func (f *feed) unpack(raw *amqp091.Delivery, now time.Time) *transport.Delivery {
	headers := make(map[string]string, len(raw.Headers))
	for name, value := range raw.Headers {
		if !isBrokersOwn(name) {
			headers[name] = asText(value)
		}
	}
	if raw.ContentType != "" {
		headers[contentTypeHeader] = raw.ContentType
	}
	if raw.Exchange != "" && raw.RoutingKey != "" {
		key, _ := json.Marshal(raw.RoutingKey) // strings always encode
		headers[routingKeyHeader] = string(key)
	}
	if len(f.layout.queues) > 1 {
		headers[queueHeader] = f.queue
	}
	d := serializer.Decode(serializer.Encoded{Body: raw.Body, Headers: headers})
	d.Queue, d.ID, d.CreatedAt, d.DueAt = f.layout.name, raw.MessageId, cmp.Or(raw.Timestamp, now), now
	if d.ID == "" {
		d.ID = broker.NewID()
	}
	return d
}

// isBrokersOwn knows the headers that describe one passage through the broker.
// With an old x-death it would see a loop in a second delay, and drop the message.
// For CC it would make its copies again.
func isBrokersOwn(name string) bool {
	return name == "x-death" || name == "x-delivery-count" || name == "CC" ||
		strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}

func asText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	encoded, _ := json.Marshal(value) // only a NaN fails, and reads as empty
	return string(encoded)
}
