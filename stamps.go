package messenger

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// A Stamp is a fact about a message. A stamp of your own is stored as JSON in
// the header "Stamp-" + its name, and [StampOf] reads it back.
type Stamp interface {
	StampName() string
}

// A LocalStamp is not stored in the headers.
type LocalStamp interface {
	Stamp
	Local()
}

// Stamped is a message that brings its own stamps, such as a key. Those given
// to Dispatch come after them, and so win.
type Stamped interface {
	Message
	MessageStamps() []Stamp
}

// StampOf returns the envelope's latest stamp of type S.
func StampOf[S Stamp](e *Envelope) (stamp S, ok bool) {
	for _, candidate := range slices.Backward(e.Stamps) {
		if stamp, ok = candidate.(S); ok {
			return stamp, true
		}
	}
	if e.Received == nil || len(e.Received.Headers) == 0 || reflect.TypeFor[S]().Kind() == reflect.Interface {
		return stamp, false
	}
	stored, ok := e.Received.Headers[stampHeader(blank[S]())]
	return stamp, ok && json.Unmarshal([]byte(stored), &stamp) == nil
}

func stampHeader(stamp Stamp) string { return "Stamp-" + stamp.StampName() }

func asHeader(stamp Stamp) (name, value string, err error) {
	if header, ok := stamp.(HeaderStamp); ok {
		return header.Name, header.Value, nil
	}
	encoded, err := json.Marshal(stamp)
	if err != nil {
		return "", "", fmt.Errorf("stamp %q: %w", stamp.StampName(), err)
	}
	return stampHeader(stamp), string(encoded), nil
}

// blank returns a T whose methods can be called: for a pointer type, not nil.
func blank[T any]() (value T) {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer {
		reflect.ValueOf(&value).Elem().Set(reflect.New(t.Elem()))
	}
	return value
}

// local makes a stamp a [LocalStamp].
type local struct{}

func (local) Local() {}

// HeaderStamp is one plain header.
type HeaderStamp struct{ Name, Value string }

// Header sets a header, which handlers in any language can read.
func Header(name, value string) HeaderStamp { return HeaderStamp{name, value} }

// StampName implements [Stamp].
func (HeaderStamp) StampName() string { return "header" }

// DelayStamp says when a message is due.
type DelayStamp struct {
	local
	Delay time.Duration
	At    time.Time
}

// Delay makes a message wait for d, by the store's clock.
func Delay(d time.Duration) DelayStamp { return DelayStamp{Delay: d} }

// DueAt makes a message wait until t. A time in the past means now.
func DueAt(t time.Time) DelayStamp { return DelayStamp{At: t} }

// StampName implements [Stamp].
func (DelayStamp) StampName() string { return "delay" }

// TTLStamp says for how long a message is worth starting.
type TTLStamp struct {
	local
	TTL time.Duration
}

// TTL moves a message that is still waiting d after its dispatch to its
// transport's on_expire.
func TTL(d time.Duration) TTLStamp { return TTLStamp{TTL: d} }

// StampName implements [Stamp].
func (TTLStamp) StampName() string { return "ttl" }

// KeyStamp ties a message to the others of its transport with the same key.
// They never run at the same time, and waiting costs them no retries.
type KeyStamp struct {
	local
	Key  string
	Mode transport.KeyMode
}

// InOrder runs a key's messages one at a time, in the order of dispatch,
// through delays and retries. A dead letter lets the next one go.
func InOrder(key string) KeyStamp { return KeyStamp{Key: key, Mode: transport.Ordered} }

// LatestOnly is as [InOrder], but a newer message of the same type replaces
// those that are not running. The last one always runs.
func LatestOnly(key string) KeyStamp { return KeyStamp{Key: key, Mode: transport.Latest} }

// Unique drops the message while another of its type and key is waiting or
// running. [Envelope.Duplicate] tells the caller.
func Unique(key string) KeyStamp { return KeyStamp{Key: key, Mode: transport.Unique} }

// StampName implements [Stamp].
func (KeyStamp) StampName() string { return "key" }

// TransportsStamp takes the place of a message's route.
type TransportsStamp struct {
	local
	Names []string
}

// To sends a message to these transports, whatever its route.
func To(transports ...string) TransportsStamp { return TransportsStamp{Names: transports} }

// StampName implements [Stamp].
func (TransportsStamp) StampName() string { return "transports" }

// AfterHandlerStamp holds a dispatch back.
type AfterHandlerStamp struct{ local }

// AfterHandler holds a dispatch until the current handler has succeeded, and
// drops it if the handler fails. If the dispatch then fails, so does the
// handler. Outside a handler the stamp does nothing.
func AfterHandler() AfterHandlerStamp { return AfterHandlerStamp{} }

// StampName implements [Stamp].
func (AfterHandlerStamp) StampName() string { return "after-handler" }
