package sqlqueue

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// groupCommit lets the senders that arrive during one insert share the next.
// There is no timer, so a lone sender never waits.
type groupCommit struct {
	insert func(context.Context, []row) ([]transport.Receipt, error)

	mu      sync.Mutex
	busy    bool
	waiting []*sender
}

type sender struct {
	rows     []row
	receipts []transport.Receipt
	err      error
	done     chan struct{}
}

func (g *groupCommit) send(ctx context.Context, rows []row) ([]transport.Receipt, error) {
	s := g.join(rows)
	if s == nil {
		defer g.handOver()
		return g.alone(ctx, rows)
	}
	select {
	case <-s.done:
		return s.receipts, s.err
	case <-ctx.Done():
		if g.withdraw(s) {
			return nil, ctx.Err()
		}
		return nil, mayExist(ctx)
	}
}

// alone inserts rows in a commit of their own, which their sender can cancel.
func (g *groupCommit) alone(ctx context.Context, rows []row) ([]transport.Receipt, error) {
	receipts, err := g.insert(ctx, rows)
	if err != nil && ctx.Err() != nil {
		err = mayExist(ctx)
	}
	return receipts, err
}

func mayExist(ctx context.Context) error {
	return fmt.Errorf("%w while the message was on its way, so it may have been stored", ctx.Err())
}

// join returns nil if no insert is under way, which makes it the caller's turn.
func (g *groupCommit) join(rows []row) *sender {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.busy {
		g.busy = true
		return nil
	}
	s := &sender{rows: rows, done: make(chan struct{})}
	g.waiting = append(g.waiting, s)
	return s
}

// withdraw reports whether s was still waiting.
func (g *groupCommit) withdraw(s *sender) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, s)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i >= 0
}

// handOver serves those who have arrived meanwhile, without holding up the caller.
func (g *groupCommit) handOver() {
	if senders := g.next(); senders != nil {
		go func() {
			for ; senders != nil; senders = g.next() {
				g.commit(senders)
			}
		}()
	}
}

func (g *groupCommit) next() (senders []*sender) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.busy = len(g.waiting) > 0; g.busy {
		senders, g.waiting = g.waiting, nil
	}
	return senders
}

// commit belongs to no one sender, so none can cancel it for the others.
func (g *groupCommit) commit(senders []*sender) {
	rows := make([]row, 0, len(senders))
	for _, s := range senders {
		rows = append(rows, s.rows...)
	}
	receipts, err := g.insert(context.Background(), rows)
	if len(senders) > 1 && sqldb.Rejected(err) { // only the sender of the bad row may fail
		g.commit(senders[:len(senders)/2])
		g.commit(senders[len(senders)/2:])
		return
	}
	for _, s := range senders {
		if s.err = err; err == nil {
			s.receipts, receipts = receipts[:len(s.rows):len(s.rows)], receipts[len(s.rows):]
		}
		close(s.done)
	}
}
