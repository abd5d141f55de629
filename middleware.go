package messenger

import "context"

// HandlerFunc handles the message in an envelope.
type HandlerFunc func(ctx context.Context, envelope *Envelope) error

// Middleware wraps one call of one handler, in a worker and when a message is
// handled at once. It may change the context or the error, or skip next.
type Middleware func(next HandlerFunc) HandlerFunc

// DispatchFunc dispatches a batch of envelopes; [Bus.Dispatch] makes a batch of one.
type DispatchFunc func(ctx context.Context, envelopes []*Envelope) error

// DispatchMiddleware wraps dispatching. It may stamp or refuse envelopes before
// next, and see what happened to them after it.
type DispatchMiddleware func(next DispatchFunc) DispatchFunc

// Use wraps every handler in middleware, the first being the outermost.
func (b *Bus) Use(middleware ...Middleware) {
	b.middleware = append(b.middleware, middleware...)
}

// UseOnDispatch wraps every dispatch in middleware, the first being the outermost.
func (b *Bus) UseOnDispatch(middleware ...DispatchMiddleware) {
	b.dispatchMiddleware = append(b.dispatchMiddleware, middleware...)
}
