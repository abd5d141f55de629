package broker

import (
	"maps"
	"slices"
	"sync"

	"github.com/messenger/messenger/transport"
)

// Holds is what a lease knows of each delivery that is not yet settled.
type Holds[H any] struct {
	mu        sync.Mutex
	byToken   map[int64]H
	lastToken int64
}

// Add gives d its token.
func (hs *Holds[H]) Add(d *transport.Delivery, hold H) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.byToken == nil {
		hs.byToken = map[int64]H{}
	}
	hs.lastToken++
	d.Token, hs.byToken[hs.lastToken] = hs.lastToken, hold
}

// Find returns the hold of each settlement, which is zero if it was settled before.
func (hs *Holds[H]) Find(settlements []transport.Settlement) []H {
	holds := make([]H, len(settlements))
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for i := range settlements {
		holds[i] = hs.byToken[settlements[i].Delivery.Token]
	}
	return holds
}

// All returns the holds, oldest first.
func (hs *Holds[H]) All() (holds []H) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, token := range slices.Sorted(maps.Keys(hs.byToken)) {
		holds = append(holds, hs.byToken[token])
	}
	return holds
}

// Forget drops the holds of the settlements.
func (hs *Holds[H]) Forget(settlements []transport.Settlement) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for i := range settlements {
		delete(hs.byToken, settlements[i].Delivery.Token)
	}
}

// Clear drops all.
func (hs *Holds[H]) Clear() {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	clear(hs.byToken)
}
