package sqlqueue

import "github.com/messenger/messenger/transport"

// LooksBehind reports whether a lease's claims have stopped scanning from the top.
func LooksBehind(of transport.Lease) bool {
	l := of.(*lease)
	l.cursors.mu.Lock()
	defer l.cursors.mu.Unlock()
	return !l.cursors.rescansInClaims(l.worker.Queues)
}
