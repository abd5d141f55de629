package memory_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/transporttest"
)

func TestContract(t *testing.T) {
	transporttest.Run(t, func(*testing.T) transport.Store { return memory.New(memory.Options{}) })
}

func send(t *testing.T, store *memory.Store, messages ...transport.Message) {
	t.Helper()
	if _, err := store.Send(t.Context(), messages); err != nil {
		t.Fatal(err)
	}
}

func claim(t *testing.T, lease transport.Lease, queue string) transport.Claimed {
	t.Helper()
	claimed, err := lease.Claim(t.Context(), transport.Claim{Queues: []string{queue}, Count: 1, Bytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	return claimed
}

func TestExpiredMessagesMoveWhateverTheirPlace(t *testing.T) {
	now := time.Now()
	store := memory.New(memory.Options{
		Now: func() time.Time { return now },
		OnExpire: func(queue string) (string, bool) {
			if queue == "offers" {
				return "late", false
			}
			return "failed", true
		},
	})
	send(t, store,
		transport.Message{Queue: "offers", Type: "t", TTL: time.Minute, Delay: time.Hour},
		transport.Message{Queue: "jobs", Type: "t", Key: "k", KeyMode: transport.Ordered},
		transport.Message{Queue: "jobs", Type: "t", Key: "k", KeyMode: transport.Ordered, TTL: time.Minute})
	now = now.Add(time.Minute)

	if late := claim(t, store.Lease(transport.Worker{}), "late").Deliveries; len(late) != 1 || late[0].ID != "1" || late[0].Origin != "" {
		t.Errorf("late holds %+v, want message 1, alive", late)
	}
	dead := store.Messages("failed")
	if len(dead) != 1 || dead[0].ID != "3" || dead[0].Origin != "jobs" || !strings.Contains(dead[0].History.Last().Error, "expired") {
		t.Errorf("failed holds %+v, want message 3, expired from jobs", dead)
	}
}

func TestHoldStopsClaimsAndSaysForHowLong(t *testing.T) {
	now := time.Now()
	store := memory.New(memory.Options{Now: func() time.Time { return now }})
	lease := store.Lease(transport.Worker{})
	send(t, store, transport.Message{Queue: "q", Type: "t"}, transport.Message{Queue: "q", Type: "t"})
	first := claim(t, lease, "q").Deliveries[0]
	if _, err := lease.Settle(t.Context(), []transport.Settlement{{Delivery: first, Action: transport.Done, Hold: time.Minute}}); err != nil {
		t.Fatal(err)
	}

	if held := claim(t, lease, "q"); len(held.Deliveries) != 0 || held.Again != time.Minute {
		t.Errorf("a held queue gave %+v", held)
	}
	now = now.Add(time.Minute)
	if len(claim(t, lease, "q").Deliveries) != 1 {
		t.Error("the hold did not end")
	}
}

func TestSendWakesAWorker(t *testing.T) {
	store := memory.New(memory.Options{})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	notices := make(chan transport.Notice, 8)
	go func() {
		_ = store.Lease(transport.Worker{Queues: []string{"q"}}).Keep(ctx, func(n transport.Notice) { notices <- n })
	}()
	send(t, store, transport.Message{Queue: "other", Type: "t"}, transport.Message{Queue: "q", Type: "t"})
	if n := <-notices; n != (transport.Notice{Kind: transport.Arrived, Queue: "q"}) {
		t.Errorf("got %+v", n)
	}
}
