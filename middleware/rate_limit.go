package middleware

import (
	"context"
	"errors"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// RateLimit lets the messages of each key start at no more than rate, across
// all hosts, and postpones the rest. Handlers that give the same name share the
// limit. With a nil key function, the key is [messenger.Envelope.Key]. It panics
// unless the rate's limit and interval are positive.
//
// Place it before a transactional middleware. A message that is handled at once
// cannot be postponed, and is not limited.
func RateLimit(store *sqlqueue.Store, name string, rate sqlqueue.Rate, key KeyFunc) messenger.Middleware {
	if rate.Limit <= 0 || rate.Interval <= 0 {
		panic("middleware: RateLimit needs a rate with a positive Limit and Interval")
	}
	if key == nil {
		key = (*messenger.Envelope).Key
	}
	return func(next messenger.HandlerFunc) messenger.HandlerFunc {
		return func(ctx context.Context, e *messenger.Envelope) error {
			limited := key(e)
			if e.Received == nil || limited == "" {
				return next(ctx, e)
			}
			if store.IsSQLite() && messenger.TransactionFrom(ctx) != nil {
				return errors.New("the rate limit would wait for the handler's own SQLite transaction: put it before the transactional middleware")
			}
			switch wait, err := store.TakeStart(ctx, scoped(name, limited), rate); {
			case err != nil:
				return excused(e, err)
			case wait > 0:
				return messenger.Postpone(wait)
			}
			return next(ctx, e)
		}
	}
}
