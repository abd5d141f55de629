package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// A graveyard is a store that takes the dead letters of other stores. Each is
// sent there and only then settled, apart from the other settlements, so that
// those go on while the graveyard is away.
type graveyard struct {
	store   transport.Store
	outage  *outage
	sends   chan *graveyard
	waiting []burial
}

type burial struct {
	source *source
	transport.Settlement
}

func (c *consumer) graveyardOf(store transport.Store) *graveyard {
	if i := slices.IndexFunc(c.graveyards, func(g *graveyard) bool { return g.store == store }); i >= 0 {
		return c.graveyards[i]
	}
	g := &graveyard{store: store, outage: c.newOutage("store dead letters"), sends: make(chan *graveyard, 1)}
	c.graveyards = append(c.graveyards, g)
	return g
}

// add leaves one request in g.sends whenever something starts to wait.
func (g *graveyard) add(s *source, settlement transport.Settlement) {
	if g.waiting = append(g.waiting, burial{s, settlement}); len(g.waiting) == 1 {
		g.sends <- g
	}
}

func (c *consumer) bury(ctx context.Context, g *graveyard) {
	var burials []burial
	c.update(func(time.Time) { burials, g.waiting = g.waiting, nil })

	size := 1 // so that repeating a send that failed halfway doubles nothing
	if g.store.Abilities().Has(transport.Atomic) {
		size = maxSettle
	}
	for batch := range slices.Chunk(burials, size) {
		letters := make([]transport.Message, len(batch))
		for i, b := range batch {
			d := b.Delivery
			letters[i] = transport.Message{Queue: b.Queue, Type: d.Type, Body: d.Body, Headers: d.Headers, Record: b.Record}
		}
		sent := c.persist(ctx, g.outage, func() error {
			_, err := g.store.Send(ctx, letters)
			return err
		})
		c.update(func(now time.Time) {
			for _, b := range batch {
				b.close(now, sent)
			}
		})
	}
}

// close settles the original of a dead letter. One that could not be sent is
// left for the end of the lease to release, as the worker is stopping.
func (b burial) close(now time.Time, sent bool) {
	if sent {
		b.source.add(now, &transport.Settlement{Delivery: b.Delivery, Action: transport.Done, Hold: b.Hold})
	} else {
		b.source.count(&b.Settlement, -1)
	}
}
