package sqlqueue_test

import (
	"context"
	"sync"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Plain SQL sends no wake-up, as none passes a pooler.
func TestOrdersReachAWorkerWithoutWakeUps(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		var heard sync.Map
		hears := func(notice transport.Notice) func() bool {
			return func() bool { _, ok := heard.Load(notice); return ok }
		}
		h := r.frozen()
		ctx, cancel := context.WithCancel(r.Context())
		var keeping sync.WaitGroup
		keeping.Go(func() { r.ok(h.Keep(ctx, func(notice transport.Notice) { heard.Store(notice, true) })) })
		defer keeping.Wait()
		defer cancel()

		testenv.Eventually(r, "the listener", hears(transport.Notice{Kind: transport.Arrived, Queue: "q"}))
		h.nothing()
		r.exec(`UPDATE messenger_workers SET stop = true`)
		testenv.Eventually(r, "the stop", hears(transport.Notice{Kind: transport.StopRequested}))

		r.exec(`UPDATE messenger_workers SET stop = false`)
		r.fill(1, "queue_name", "'q'")
		d := h.one("filler")
		r.exec(`INSERT INTO messenger_cancels SELECT id FROM messenger_messages`)
		testenv.Eventually(r, "the cancel", hears(transport.Notice{Kind: transport.CancelRequested, Queue: "q", ID: d.ID}))
	})
}
