package messenger

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// NoTimeout as a handler's [Timeout] lets it run for as long as it takes.
const NoTimeout time.Duration = -1

// HandlerInfo describes a registered handler.
type HandlerInfo struct {
	Type          string // or a pattern
	Name          string
	FromTransport string
	Timeout       time.Duration
	Retry         RetryStrategy
	BatchSize     int
	BatchWait     time.Duration
}

type handler struct {
	HandlerInfo
	middleware []Middleware
	// decode puts the message into the envelope as the type that run expects.
	decode func(*Envelope) error
	run    HandlerFunc
	// runBatch takes the place of run in a batch handler.
	runBatch func(context.Context, []*Envelope) []error
}

// A HandlerOption adjusts one handler.
type HandlerOption func(*handler)

// Named names a handler. A message remembers by name which of its handlers have
// succeeded, so name each where a type has several. The default is the
// function's name, or its position if it has none.
func Named(name string) HandlerOption { return func(h *handler) { h.Name = name } }

// Timeout gives a handler its own timeout, in place of its transport's.
func Timeout(d time.Duration) HandlerOption { return func(h *handler) { h.Timeout = d } }

// Retry gives a handler its own retry strategy, in place of its transport's.
func Retry(strategy RetryStrategy) HandlerOption { return func(h *handler) { h.Retry = strategy } }

// FromTransport runs a handler only for the copy of a message that came through
// this transport. It has no say over a message that is handled at once.
func FromTransport(name string) HandlerOption { return func(h *handler) { h.FromTransport = name } }

// With wraps one handler in middleware, inside that of [Bus.Use].
func With(middleware ...Middleware) HandlerOption {
	return func(h *handler) { h.middleware = append(h.middleware, middleware...) }
}

// Handle registers a handler for messages of type M. A type may have several:
// they run in order, and a retry repeats only those that failed.
//
// A message may be delivered more than once, so handlers should be idempotent.
func Handle[M Message](b *Bus, handle func(context.Context, M) error, options ...HandlerOption) {
	h := typed[M]()
	h.run = func(ctx context.Context, e *Envelope) error { return handle(ctx, e.Message.(M)) }
	b.register(h, reflect.ValueOf(handle), options)
}

// HandleWithResult is [Handle] for a handler with a result, which [ResultOf]
// reads from the envelope of a message that was handled at once.
func HandleWithResult[M Message, R any](b *Bus, handle func(context.Context, M) (R, error), options ...HandlerOption) {
	h := typed[M]()
	h.run = func(ctx context.Context, e *Envelope) error {
		result, err := handle(ctx, e.Message.(M))
		e.running.Load().result = result
		return err
	}
	b.register(h, reflect.ValueOf(handle), options)
}

// HandleRaw registers a handler for a message type that has no Go type, or for
// a pattern of types as in a [Route]. The envelope's message is a [Raw].
func HandleRaw(b *Bus, messageType string, handle HandlerFunc, options ...HandlerOption) {
	h := &handler{HandlerInfo: HandlerInfo{Type: messageType}, decode: decodeRaw, run: handle}
	b.register(h, reflect.ValueOf(handle), options)
}

// AllowNoHandler declares a type, or a pattern of types, to be an event that
// nobody need listen to: with no handler it counts as handled.
func (b *Bus) AllowNoHandler(messageType string) {
	*b.optional.at(messageType) = true
}

// Handles reports whether a message of this type would find a handler, or need none.
func (b *Bus) Handles(messageType string) bool {
	return len(b.handlers.match(messageType)) > 0 || b.optional.match(messageType)
}

// Handlers describes the registered handlers: exact types by name, then patterns.
func (b *Bus) Handlers() []HandlerInfo {
	var all []*handler
	for _, messageType := range slices.Sorted(maps.Keys(b.handlers.exact)) {
		all = append(all, *b.handlers.exact[messageType]...)
	}
	for _, pattern := range b.handlers.wild {
		all = append(all, pattern.value...)
	}
	infos := make([]HandlerInfo, len(all))
	for i, h := range all {
		infos[i] = h.HandlerInfo
	}
	return infos
}

func (b *Bus) register(h *handler, function reflect.Value, options []HandlerOption) {
	for _, option := range options {
		option(h)
	}
	siblings := b.handlers.at(h.Type)
	taken := func(name string) bool {
		return slices.ContainsFunc(*siblings, func(s *handler) bool { return s.Name == name })
	}
	if h.Name == "" {
		h.Name = functionName(function)
	}
	if h.Name == "" || taken(h.Name) {
		h.Name += "#" + strconv.Itoa(len(*siblings)+1)
	}
	*siblings = append(*siblings, h)
}

var closureName = regexp.MustCompile(`\.func\d+`)

// functionName is empty for a closure, whose generated name changes with the code around it.
func functionName(function reflect.Value) string {
	name := runtime.FuncForPC(function.Pointer()).Name()
	if closureName.MatchString(name) {
		return ""
	}
	return strings.TrimSuffix(name[strings.LastIndexByte(name, '/')+1:], "-fm")
}

func typed[M Message]() *handler {
	messageType := blank[M]().MessageType()
	if messageType == "" {
		panic(fmt.Sprintf("messenger: %T has an empty MessageType; for a type chosen at run time use HandleRaw", blank[M]()))
	}
	return &handler{HandlerInfo: HandlerInfo{Type: messageType}, decode: decodeAs[M]}
}

// decodeAs decodes a received body afresh for each handler, so that none sees
// another's changes.
func decodeAs[M Message](e *Envelope) (err error) {
	var body []byte
	if e.Received != nil {
		body = e.Received.Body
	} else if _, ok := e.Message.(M); ok {
		return nil
	} else if body, err = e.Body(); err != nil {
		return err
	}
	message := blank[M]()
	into := any(&message)
	if reflect.TypeFor[M]().Kind() == reflect.Pointer {
		into = message // so that a body of null leaves no nil pointer
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("the body does not fit %T: %w", message, err)
	}
	e.Message = message
	return nil
}

func decodeRaw(e *Envelope) error {
	body, err := e.Body()
	if err == nil {
		e.Message = Raw{Type: e.MessageType(), Body: body}
	}
	return err
}
