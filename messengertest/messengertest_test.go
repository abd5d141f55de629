package messengertest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/messengertest"
	"github.com/messenger/messenger/transport"
)

type Refund struct {
	Order  int
	secret string
}

func (Refund) MessageType() string { return "order.refund" }

type Receipt struct{ Order int }

func (Receipt) MessageType() string { return "order.receipt" }

func dispatch(t *testing.T, h *messengertest.Harness, m messenger.Message, stamps ...messenger.Stamp) {
	t.Helper()
	if _, err := h.Bus.Dispatch(t.Context(), m, stamps...); err != nil {
		t.Fatal(err)
	}
}

func TestRefundSurvivesAnOutage(t *testing.T) {
	h := messengertest.New(t)
	backAt := h.Now().Add(5 * time.Minute)
	messenger.Handle(h.Bus, func(ctx context.Context, m Refund) error {
		if _, err := h.Bus.Dispatch(ctx, Receipt{m.Order}, messenger.AfterHandler()); err != nil {
			return err
		}
		if h.Now().Before(backAt) {
			return errors.New("the processor is down")
		}
		return nil
	})
	h.Bus.AllowNoHandler("order.receipt")
	dispatch(t, h, Refund{Order: 7})

	h.Advance(4 * time.Minute)
	if waiting := h.Waiting(); len(waiting) != 1 || waiting[0].Attempt() < 8 || len(messengertest.Sent[Receipt](h)) != 0 {
		t.Fatalf("during the outage, waiting are %+v", waiting)
	}
	h.Advance(time.Hour)
	if got := messengertest.Sent[Receipt](h); !slices.Equal(got, []Receipt{{7}}) || len(h.Waiting())+len(h.DeadLetters()) != 0 {
		t.Errorf("sent the receipts %v", got)
	}
}

func TestMessagesWaitAndTravelAsJSON(t *testing.T) {
	h := messengertest.New(t)
	var got []Refund
	messenger.Handle(h.Bus, func(_ context.Context, m Refund) error {
		got = append(got, m)
		return nil
	})
	dispatch(t, h, Refund{Order: 1, secret: "lost"}, messenger.Delay(time.Minute), messenger.InOrder("order-1"))

	e := h.Envelopes()[0]
	if delay, _ := messenger.StampOf[messenger.DelayStamp](e); delay.Delay != time.Minute || e.Key() != "order-1" || e.Sent[0].Transport != messengertest.Async {
		t.Errorf("the envelope is %+v", e)
	}
	if h.Advance(time.Minute - 1); len(got) != 0 {
		t.Error("it ran early")
	}
	if h.Advance(1); !slices.Equal(got, []Refund{{Order: 1}}) {
		t.Errorf("handled %v", got)
	}
}

func TestOwnTransportsGivePriorityRetriesAndExpiry(t *testing.T) {
	h := messengertest.NewWith(t, messenger.Options{
		Transports: []messenger.Transport{
			{Name: "high", Store: messengertest.InMemory, Retry: messenger.Backoff{MaxRetries: 1, Delay: time.Second}, Failure: "lost"},
			{Name: "low", Store: messengertest.InMemory},
			{Name: "lost", Store: messengertest.InMemory},
		},
		Routes: []messenger.Route{{Type: "order.refund", Transports: []string{"high"}}, {Type: "*", Transports: []string{"low"}}},
	})
	var ran []string
	messenger.HandleRaw(h.Bus, "*", func(_ context.Context, e *messenger.Envelope) error {
		if ran = append(ran, e.Received.Transport.Name); e.MessageType() == "order.refund" {
			return errors.New("a bug")
		}
		return nil
	})
	dispatch(t, h, Receipt{1})
	dispatch(t, h, Receipt{2}, messenger.Delay(time.Hour), messenger.TTL(time.Minute))
	dispatch(t, h, Refund{Order: 1})
	h.Advance(24 * time.Hour)

	dead := h.DeadLetters()
	if !slices.Equal(ran, []string{"high", "low", "high"}) || len(dead) != 2 {
		t.Fatalf("ran %v, leaving %d dead letters", ran, len(dead))
	}
	if refund := dead[0].Received; refund.Transport.Name != "lost" || refund.Failures != 2 || refund.History.Last().Error != "a bug" {
		t.Errorf("the refund is %+v", refund.Delivery)
	}
	if receipt := dead[1].Received; receipt.Origin != "low" || !strings.Contains(receipt.History.Last().Error, "expired") {
		t.Errorf("the receipt is %+v", receipt.Delivery)
	}
}

func TestThrottleHoldsOnTheFakeClock(t *testing.T) {
	h := messengertest.New(t)
	start := h.Now()
	var ranAt []time.Duration
	messenger.Handle(h.Bus, func(context.Context, Receipt) error {
		if ranAt = append(ranAt, h.Now().Sub(start)); len(ranAt) == 1 {
			return messenger.Throttle(time.Hour)
		}
		return nil
	})
	dispatch(t, h, Receipt{1})
	dispatch(t, h, Receipt{2})
	if h.Advance(2 * time.Hour); !slices.Equal(ranAt, []time.Duration{0, time.Hour, time.Hour}) {
		t.Errorf("ran at %v", ranAt)
	}
}

// anyTransaction joins a store as package sqltx does.
type anyTransaction struct{}

func (anyTransaction) StampName() string { return "transaction" }
func (anyTransaction) Local()            {}

func (anyTransaction) Join(store transport.Store) (transport.Sender, error) {
	if lenient, ok := store.(interface{ JoinAny() transport.Sender }); ok {
		return lenient.JoinAny(), nil
	}
	return nil, errors.New("not a SQL store")
}

func TestDispatchInATransactionIsRecorded(t *testing.T) {
	h := messengertest.New(t)
	dispatch(t, h, Receipt{1}, anyTransaction{})
	if _, err := h.Bus.Dispatch(messenger.WithTransaction(t.Context(), anyTransaction{}), Receipt{2}); err != nil {
		t.Fatal(err)
	}
	if _, stamped := messenger.StampOf[messenger.Transaction](h.Envelopes()[0]); !stamped || len(h.Waiting()) != 2 {
		t.Errorf("the envelopes are %+v", h.Envelopes())
	}
}

func TestDroppedAndRefusedMessagesAreNotSent(t *testing.T) {
	h := messengertest.New(t)
	dispatch(t, h, Receipt{1}, messenger.Unique("k"))
	dispatch(t, h, Receipt{2}, messenger.Unique("k"))
	if _, err := h.Bus.Dispatch(t.Context(), Receipt{3}, messenger.To("nowhere")); err == nil {
		t.Error("an unknown transport was accepted")
	}
	if got := messengertest.Sent[Receipt](h); !slices.Equal(got, []Receipt{{1}}) {
		t.Errorf("sent %v", got)
	}
}
