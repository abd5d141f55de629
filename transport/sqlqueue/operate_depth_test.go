package sqlqueue_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestOnlyHeadsCountAsWaitingHoweverManyKeysThereAre(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const keys = 5100 // more than are found by hopping
		r.send(noteWithKey("first", "running", transport.Ordered), noteWithKey("blocked", "running", transport.Ordered), note("plain"))
		r.frozen().one("first")
		r.fill(2*keys, "queue_name, message_key", "'q', 'k' || (i % 5100)")
		r.fill(2, "queue_name, message_key, available_at", "'q', 'a later one', '2999-01-01 00:00:00'")

		depths, err := r.store.Depth(r.Context(), []string{"q"})
		r.must(err)
		if d := depths[0]; d.Due != keys+1 || d.Delayed != 1 || d.Running != 1 || d.Blocked != keys+2 {
			r.Errorf("the depth is %+v", d)
		}
		for state, want := range map[sqlqueue.State]int{sqlqueue.Waiting: keys + 1, sqlqueue.Delayed: 1, sqlqueue.Blocked: keys + 2} {
			page, err := r.store.List(r.Context(), sqlqueue.Listing{Queue: "q", State: state, Max: 3 * keys})
			if r.must(err); len(page) != want {
				r.Errorf("%d are listed as %s, want %d", len(page), state, want)
			}
		}
	})
}

func TestOnlyTheLackOfAWorkerCountsAsWaitingForOne(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		ctx, check := t.Context(), func(_ any, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		store, err := sqlqueue.Open(dsn, sqlqueue.Options{Log: slog.New(slog.DiscardHandler), Queues: map[string]sqlqueue.Rules{
			"rated": {Rate: sqlqueue.Rate{Limit: 1, Interval: time.Hour}}, "full": {MaxConcurrency: 1}, "roomy": {MaxConcurrency: 2},
		}})
		check(store, err)
		defer func() { check(nil, store.Close()) }()
		waits := map[string]bool{"plain": true, "roomy": true, "rated": false, "full": false, "paused": false}
		lease := store.Lease(transport.Worker{ID: 1})
		for queue := range waits {
			message := transport.Message{Queue: queue, Type: "a", Body: []byte("{}")}
			check(store.Send(ctx, []transport.Message{message, message}))
			check(lease.Claim(ctx, transport.Claim{Queues: []string{queue}, Count: 1, Ready: 1, Bytes: 100}))
		}
		check(store.Pause(ctx, "paused"))

		for queue, want := range waits {
			testenv.Eventually(t, "the right wait in "+queue, func() bool {
				wait, err := store.WaitForWorker(ctx, queue)
				return err == nil && wait > 0 == want
			})
		}
	})
}
