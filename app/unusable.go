package app

import (
	"context"
	"errors"

	"github.com/messenger/messenger/transport"
)

// unusable stands in for a store that this program cannot open, so that only
// those who use its transport get the error. It is its own lease.
type unusable struct{ cause error }

// CheckTransports reports why any of the named transports cannot be used: its
// dsn has an unset ${NAME}, or a scheme that this program has no store for.
func (a *App) CheckTransports(names ...string) error {
	var errs []error
	for _, name := range names {
		if t, ok := a.Bus.Transport(name); ok {
			if store, bad := t.Store.(*unusable); bad {
				errs = append(errs, store.cause)
			}
		}
	}
	return errors.Join(errs...)
}

func (u *unusable) err() error { return &transport.SetupError{Err: u.cause} }

// Abilities claims all, so that no lesser refusal hides the cause.
func (u *unusable) Abilities() transport.Ability { return ^transport.Ability(0) }

func (u *unusable) Send(context.Context, []transport.Message) ([]transport.Receipt, error) {
	return nil, u.err()
}

func (u *unusable) Depth(context.Context, []string) ([]transport.Depth, error) { return nil, u.err() }

func (u *unusable) Lease(transport.Worker) transport.Lease { return u }

func (u *unusable) Keep(context.Context, func(transport.Notice)) error { return u.err() }

func (u *unusable) Claim(context.Context, transport.Claim) (transport.Claimed, error) {
	return transport.Claimed{}, u.err()
}

func (u *unusable) Settle(context.Context, []transport.Settlement) (transport.Settled, error) {
	return transport.Settled{}, u.err()
}

func (u *unusable) Drained(context.Context) (bool, error) { return false, u.err() }
