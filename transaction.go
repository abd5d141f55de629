package messenger

import (
	"context"

	"github.com/messenger/messenger/transport"
)

// A Transaction is an open database transaction that dispatches can join, so
// that their messages exist if and only if it commits. As a stamp it applies to
// one dispatch. Package sqltx makes them.
//
// Implementations must be comparable: a batch is grouped by transaction.
type Transaction interface {
	LocalStamp
	// Join returns a sender that writes to store within the transaction, or
	// says why it cannot.
	Join(store transport.Store) (transport.Sender, error)
}

type transactionKey struct{}

// WithTransaction returns a context in which every dispatch that is sent to a
// transport joins tx, or is refused if it cannot. A nil tx ends that.
func WithTransaction(ctx context.Context, tx Transaction) context.Context {
	return context.WithValue(ctx, transactionKey{}, tx)
}

// TransactionFrom returns the transaction that [WithTransaction] set, or nil.
func TransactionFrom(ctx context.Context) Transaction {
	tx, _ := ctx.Value(transactionKey{}).(Transaction)
	return tx
}
