package sqlqueue_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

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
