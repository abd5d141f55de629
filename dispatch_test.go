package messenger_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
)

const small = `{"size":"small"}`

type Sweep struct{ Hours float64 }

func (Sweep) MessageType() string { return "chore.sweep" }

func TestDispatchSendsOneCopyToEachTransport(t *testing.T) {
	c := newCafe(t)
	messenger.Handle(c.Bus, func(context.Context, BrewCoffee) error { return nil })
	e := c.dispatch(BrewCoffee{"small"}, messenger.To("high", "slow", "high", "inline"), messenger.Header("Table", "4"))

	if len(e.Sent) != 2 || e.Sent[1].Transport != "slow" || e.ID() != e.Sent[0].ID || len(e.Handled) != 1 || e.Duplicate() {
		t.Errorf("sent %+v and handled %+v", e.Sent, e.Handled)
	}
	c.wantInHigh(small)
	if d := c.store.Messages("cooling")[0]; d.DueAt.Sub(d.CreatedAt) != time.Minute || d.TTL != time.Hour || d.Headers["Table"] != "4" {
		t.Errorf("the slow copy is %+v", d)
	}
}

func TestLastStampWinsButNotBelowTheTransportsDelay(t *testing.T) {
	c := newCafe(t)
	c.dispatch(BrewCoffee{}, messenger.To("high", "slow"), messenger.Delay(time.Hour), messenger.Delay(time.Second), messenger.TTL(5*time.Hour))
	for queue, delay := range map[string]time.Duration{"high": time.Second, "cooling": time.Minute} {
		if d := c.store.Messages(queue)[0]; d.DueAt.Sub(d.CreatedAt) != delay || d.TTL != 5*time.Hour || len(d.Headers) != 0 {
			t.Errorf("%s holds %+v", queue, d)
		}
	}
}

func TestOneRefusalSendsNothing(t *testing.T) {
	raw := func(body string) messenger.Raw { return messenger.Raw{Type: "coffee.raw", Body: []byte(body)} }
	for want, bad := range map[string]*messenger.Envelope{
		"the message is nil":           messenger.Wrap(nil),
		"no route to a transport":      messenger.Wrap(Sweep{}),
		"its delay stamp cannot apply": messenger.Wrap(BrewCoffee{}, messenger.To("inline"), messenger.Delay(time.Second)),
		`no transport named "hihg"`:    messenger.Wrap(BrewCoffee{}, messenger.To("hihg")),
		"does not support keys":        messenger.Wrap(BrewCoffee{}, messenger.To("broker"), messenger.InOrder("k")),
		"the key is empty":             messenger.Wrap(BrewCoffee{}, messenger.InOrder("")),
		"unsupported value: NaN":       messenger.Wrap(Sweep{math.NaN()}, messenger.To("high")),
		"at byte 6":                    messenger.Wrap(raw(`{"a":}`)),
		"limit of 16 MiB":              messenger.Wrap(raw(strings.Repeat("x", transport.MaxBody+1))),
		"cannot join the transaction":  messenger.Wrap(BrewCoffee{}, &transaction{}),
	} {
		c := newCafe(t)
		_, err := messenger.DispatchAll(t.Context(), c.Bus, []*messenger.Envelope{messenger.Wrap(BrewCoffee{}), bad})
		wantError(t, err, want)
		wantError(t, c.Check(bad), want)
		if refused, ok := errors.AsType[*messenger.RefusedError](err); !ok || refused.Index != 1 {
			t.Errorf("%v does not name the second message", err)
		}
		c.wantInHigh()
	}
}

func TestRawBodyIsKeptByteForByte(t *testing.T) {
	c := newCafe(t)
	c.dispatch(messenger.Raw{Type: "coffee.raw", Body: []byte(`{ "a" : 1.50 }`)})
	c.dispatch(messenger.Raw{Type: "coffee.raw"})
	c.wantInHigh(`{ "a" : 1.50 }`, `{}`)
}

func TestDuplicateIsReported(t *testing.T) {
	c := newCafe(t)
	var events []messenger.Event
	c.Observe(func(_ context.Context, event messenger.Event) { events = append(events, event) })
	first, second := c.dispatch(BrewCoffee{}, messenger.Unique("k")), c.dispatch(BrewCoffee{}, messenger.Unique("k"))
	if first.Duplicate() || !second.Duplicate() || len(events) != 1 || events[0].Kind != messenger.MessageDuplicate {
		t.Errorf("sent %+v and %+v, with the events %+v", first.Sent, second.Sent, events)
	}
}

func TestDispatchMiddlewareStampsAndSeesTheResult(t *testing.T) {
	c := newCafe(t)
	var seen string
	for _, name := range []string{"outer", "inner"} {
		c.UseOnDispatch(func(next messenger.DispatchFunc) messenger.DispatchFunc {
			return func(ctx context.Context, envelopes []*messenger.Envelope) error {
				envelopes[0].Stamp(messenger.Header("Last", name))
				err := next(ctx, envelopes)
				seen += name + envelopes[0].ID()
				return err
			}
		})
	}
	if e := c.received(BrewCoffee{}); e.Header("Last") != "inner" || seen != "inner1outer1" {
		t.Errorf("the header is %q, and the middleware saw %q", e.Header("Last"), seen)
	}
}

// A transaction writes to a store of its own, or refuses to join if it has none.
type transaction struct{ writes *memory.Store }

func (*transaction) StampName() string { return "transaction" }
func (*transaction) Local()            {}

func (tx *transaction) Join(transport.Store) (transport.Sender, error) {
	if tx.writes == nil {
		return nil, errors.New("another database")
	}
	return tx.writes, nil
}

func TestDispatchJoinsTheTransactionOfItsStampOrContext(t *testing.T) {
	c, tx := newCafe(t), &transaction{memory.New(memory.Options{})}
	c.dispatch(BrewCoffee{}, tx)
	inside := messenger.WithTransaction(t.Context(), tx)
	for _, ctx := range []context.Context{inside, messenger.WithTransaction(inside, nil)} {
		if _, err := c.Dispatch(ctx, BrewCoffee{"small"}); err != nil {
			t.Fatal(err)
		}
	}
	if c.wantInHigh(small); len(tx.writes.Messages("high")) != 2 {
		t.Errorf("the transaction has %d messages, want 2", len(tx.writes.Messages("high")))
	}
}

func TestAfterHandlerWaitsForSuccess(t *testing.T) {
	c := newCafe(t)
	var ended context.Context
	messenger.Handle(c.Bus, func(ctx context.Context, m Sweep) error {
		ended = ctx
		_, err := c.Dispatch(ctx, BrewCoffee{"small"}, messenger.AfterHandler())
		if c.wantInHigh(); m.Hours == 0 {
			return errNoBeans
		}
		return err
	})
	if _, err := c.Dispatch(t.Context(), Sweep{}); !errors.Is(err, errNoBeans) {
		t.Errorf("got %v", err)
	}
	c.dispatch(Sweep{Hours: 1})
	_, err := c.Dispatch(ended, BrewCoffee{}, messenger.AfterHandler())
	wantError(t, err, "already returned")
	c.wantInHigh(small)
}

type waiter struct{ Name string }

func (waiter) StampName() string { return "waiter" }

func TestStampsSurviveTheTransport(t *testing.T) {
	e := newCafe(t).received(SyncUser{ID: "7"}, waiter{"first"}, waiter{"last"})
	byValue, _ := messenger.StampOf[waiter](e)
	byPointer, _ := messenger.StampOf[*waiter](e)
	if byValue.Name != "last" || byPointer.Name != "last" || e.Key() != "user-7" || e.Attempt() != 1 {
		t.Errorf("got the stamps %v and %v, and the key %q", byValue, byPointer, e.Key())
	}
	if _, ok := messenger.StampOf[messenger.Transaction](e); ok {
		t.Error("found a stamp that was never given")
	}
}
