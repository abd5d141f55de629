package ops

import (
	"context"
	"time"
)

// A Lock is a named lock that is held.
type Lock struct {
	Name      string    `json:"name"`
	Host      string    `json:"host"`
	PID       int       `json:"pid"`
	TakenAt   time.Time `json:"taken_at"`
	ExpiresAt time.Time `json:"expires_at"` // unless it is renewed
}

// Locks lists the locks that are held, by name.
func (o *Ops) Locks(ctx context.Context) ([]Lock, error) {
	held, err := o.store.Locks(ctx)
	locks := make([]Lock, len(held))
	for i, lock := range held {
		locks[i] = Lock(lock)
	}
	return locks, err
}
