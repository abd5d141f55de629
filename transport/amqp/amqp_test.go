package amqp_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/amqp"
)

const keyHeader = "Stamp-routing-key"

// A rig is an exchange of its own.
type rig struct {
	*testing.T
	server, exchange string
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// open returns the transport "q". In query, $ stands for the exchange's name.
func (r *rig) open(server, query string) *amqp.Store {
	store, err := new(amqp.Stores).Open(amqp.Queue{Name: "q", DSN: server + strings.ReplaceAll("/%2f/$?"+query, "$", r.exchange)})
	r.must(err)
	r.Cleanup(func() { store.Close() })
	return store
}

func (r *rig) send(store *amqp.Store, count int, key string, delay time.Duration) error {
	m := transport.Message{Queue: "q", Type: "t", Body: []byte("{}"), Delay: delay, Headers: map[string]string{keyHeader: key}}
	_, err := store.Send(r.Context(), slices.Repeat([]transport.Message{m}, count))
	return err
}

func (r *rig) worker(store *amqp.Store) transport.Lease {
	lease := store.Lease(transport.Worker{ID: 1, Queues: []string{"q"}})
	kept := make(chan error)
	go func() { kept <- lease.Keep(r.Context(), func(transport.Notice) {}) }()
	r.Cleanup(func() { r.must(<-kept) })
	return lease
}

func (r *rig) take(lease transport.Lease, count int) (got []*transport.Delivery) {
	r.Helper()
	testenv.Eventually(r, fmt.Sprint(count, " messages"), func() bool {
		claimed, err := lease.Claim(r.Context(), transport.Claim{Queues: []string{"q"}, Count: count - len(got), Bytes: 1 << 20})
		r.must(err)
		got = append(got, claimed.Deliveries...)
		return len(got) == count
	})
	return got
}

func (r *rig) settle(lease transport.Lease, action transport.Action, deliveries ...*transport.Delivery) {
	var settlements []transport.Settlement
	for _, d := range deliveries {
		settlements = append(settlements, transport.Settlement{Delivery: d, Action: action, Delay: 20 * time.Millisecond})
	}
	_, err := lease.Settle(r.Context(), settlements)
	r.must(err)
}

func (r *rig) wantDue(store *amqp.Store, want int64) {
	r.Helper()
	testenv.Eventually(r, fmt.Sprint(want, " due"), func() bool {
		depths, err := store.Depth(r.Context(), []string{"q"})
		r.must(err)
		return depths[0].Due == want
	})
}

func routingKeySurvivesRetries(r *rig) {
	store := r.open(r.server, "exchange[type]=topic&queues[$][binding_keys][]=order.*.%23")
	r.must(r.send(store, 1, `"order.eu.paid"`, 10*time.Millisecond))
	w := r.worker(store)
	for range 4 { // the same delay queue again and again, which the broker could take for a loop
		d := r.take(w, 1)[0]
		if d.Headers[keyHeader] != `"order.eu.paid"` || len(d.Headers) != 1 {
			r.Fatalf("the headers are %q", d.Headers)
		}
		r.settle(w, transport.Retry, d)
	}
}

func unroutableIsAnError(r *rig) {
	store := r.open(r.server, "exchange[type]=direct&queues[$][binding_keys][]=known")
	for _, delay := range []time.Duration{0, time.Second} {
		if err := r.send(store, 3, "unknown", delay); err == nil || !strings.Contains(err.Error(), `routing key "unknown"`) {
			r.Errorf("with a delay of %s, got %v", delay, err)
		}
	}
	r.must(r.send(store, 1, "known", 0))
	r.wantDue(store, 1)
}

func retryGoesToOneQueue(r *rig) {
	r.must(r.send(r.open(r.server, "queues[$1]&queues[$2]"), 1, "", 0))
	w := r.worker(r.open(r.server, "queues[$1]"))
	r.settle(w, transport.Retry, r.take(w, 1)...)
	r.take(w, 1)
	r.wantDue(r.open(r.server, "queues[$2]"), 1)
}

// RabbitMQ also routes a message by the keys in its header CC.
func releaseIsNotCopiedAgain(r *rig) {
	own, other := r.open(r.server, "queues[$1]"), r.open(r.server, "queues[$2]")
	r.must(r.send(other, 1, "", 0))
	w := r.worker(own)
	_, err := w.Drained(r.Context()) // declares its queue
	r.must(err)
	conn, err := amqp091.Dial(r.server)
	r.must(err)
	defer conn.Close()
	ch, err := conn.Channel()
	r.must(err)
	r.must(ch.Publish("", r.exchange+"1", false, false, amqp091.Publishing{
		Body: []byte("{}"), Headers: amqp091.Table{"type": "t", "CC": []any{r.exchange + "2"}},
	}))
	_, err = w.Settle(r.Context(), []transport.Settlement{{Delivery: r.take(w, 1)[0], Action: transport.Release}})
	r.must(err)
	r.take(w, 1)
	r.wantDue(other, 2)
}

func acksSpareWhatIsHeld(r *rig) {
	store, proxy := r.open(r.server, ""), testenv.NewProxy(r, r.server)
	r.must(r.send(store, 50, "", 0))
	w := r.worker(r.open(proxy.DSN(), ""))
	got := r.take(w, 50)
	held := got[20]
	r.settle(w, transport.Done, slices.Delete(got, 20, 21)...)
	_, err := w.Drained(r.Context()) // its answer shows that the acks have arrived
	r.must(err)
	proxy.Refuse()
	proxy.Cut()
	r.wantDue(store, 1)
	if d := r.take(r.worker(store), 1)[0]; d.ID != held.ID || d.Crashes != 1 {
		r.Errorf("got %s with %d crashes, want %s with one", d.ID, d.Crashes, held.ID)
	}
}

func holdsOnlyWhatItClaimed(r *rig) {
	store := r.open(r.server, "")
	r.must(r.send(store, 500, "", 0))
	w := r.worker(store)
	r.settle(w, transport.Done, r.take(w, 100)...)
	r.take(w, 1)
	r.wantDue(store, 399)
}

func differingQueueIsASetupError(r *rig) {
	r.must(r.send(r.open(r.server, ""), 1, "", 0))
	err := r.send(r.open(r.server, "queues[$][arguments][x-max-priority]=5"), 1, "", 0)
	if _, ok := errors.AsType[*transport.SetupError](err); !ok || !strings.Contains(err.Error(), "x-max-priority") {
		r.Errorf("got %v", err)
	}
}

func travelsOverTLS(r *rig, server, pem string) {
	for _, query := range []string{"cacert=" + pem + "&cert=" + pem + "&key=" + pem, "verify=false&cert=" + pem} {
		store := r.open(server, query)
		r.must(r.send(store, 1, "", 0))
		lease := r.worker(store)
		_, err := lease.Settle(r.Context(), []transport.Settlement{{Delivery: r.take(lease, 1)[0], Action: transport.Done}})
		r.must(err)
	}
	if err := r.send(r.open(server, "cert="+pem), 1, "", 0); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		r.Errorf("with an unknown CA, got %v", err)
	}
	if r.send(r.open(server, "cacert="+pem), 1, "", 0) == nil {
		r.Error("a client with no certificate got in")
	}
}
