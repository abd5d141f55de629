package middleware

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Idempotent skips a message if its handler has finished one of the same type
// and key within keep. With a nil key function, the key is the transport and
// the message's id. It panics unless keep is positive.
//
// Placed after a transactional middleware, it records the key in the handler's
// transaction, so that of two duplicates only one can commit. Otherwise it
// records it after the handler, and duplicates that overlap both run.
func Idempotent(store *sqlqueue.Store, keep time.Duration, key KeyFunc) messenger.Middleware {
	if keep <= 0 {
		panic("middleware: Idempotent needs a positive time to keep its keys")
	}
	if key == nil {
		key = transportAndID
	}
	return func(next messenger.HandlerFunc) messenger.HandlerFunc {
		return func(ctx context.Context, e *messenger.Envelope) error {
			name := key(e)
			if name == "" {
				return next(ctx, e)
			}
			once := idempotency{store, scoped(e.MessageType(), e.Handler(), name), keep, next}
			if tx := messenger.TransactionFrom(ctx); tx != nil {
				return once.within(ctx, tx, e)
			}
			return once.around(ctx, e)
		}
	}
}

func transportAndID(e *messenger.Envelope) string {
	if e.Received == nil || e.ID() == "" {
		return ""
	}
	return scoped(e.Received.Transport.Name, e.ID())
}

// An idempotency is one call of a handler with a key.
type idempotency struct {
	store *sqlqueue.Store
	key   string
	keep  time.Duration
	next  messenger.HandlerFunc
}

// within takes the key first, so that a duplicate waits there for our outcome.
func (i idempotency) within(ctx context.Context, open messenger.Transaction, e *messenger.Envelope) error {
	joined, err := open.Join(i.store)
	if err != nil {
		return fmt.Errorf("cannot record the idempotency key: %w", err)
	}
	tx, ok := joined.(*sqlqueue.Tx)
	if !ok {
		return fmt.Errorf("cannot record the idempotency key in a %T: use a transaction of package sqltx", open)
	}
	if isNew, err := tx.Remember(ctx, i.key, i.keep); err != nil || !isNew {
		return excused(e, err)
	}
	finished := false
	defer func() {
		if !finished { // the transaction may be that of outer work, which commits all the same
			_ = tx.Forget(ctx, i.key) // if this fails, so does the transaction
		}
	}()
	err = i.next(ctx, e)
	finished = err == nil
	return err
}

func (i idempotency) around(ctx context.Context, e *messenger.Envelope) error {
	if known, err := i.store.Remembers(ctx, i.key); err != nil || known {
		return excused(e, err)
	}
	if err := i.next(ctx, e); err != nil {
		return err
	}
	// To fail now would run the handler again, which is what we are here to prevent.
	if err := i.store.Remember(context.WithoutCancel(ctx), i.key, i.keep); err != nil {
		slog.WarnContext(ctx, "cannot record an idempotency key; a duplicate would run", "type", e.MessageType(), "id", e.ID(), "error", err)
	}
	return nil
}
