package redis_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/redis"
)

const term = time.Second

// A rig is a server of its own, with the transport "q" on the stream "s".
type rig struct {
	*testing.T
	server *testenv.Redis
	raw    redigo.Conn
	store  *redis.Store
}

func newRig(t *testing.T, query string) *rig {
	t.Parallel()
	r := &rig{T: t, server: testenv.NewRedis(t, testenv.RedisOptions{})}
	var err error
	r.raw, err = redigo.Dial("tcp", r.server.Addr())
	r.must(err)
	t.Cleanup(func() { r.raw.Close() })
	r.store = r.open(r.server.DSN() + "/s?" + query)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) do(command string, args ...any) any {
	r.Helper()
	reply, err := r.raw.Do(command, args...)
	r.must(err)
	return reply
}

func (r *rig) open(dsn string) *redis.Store {
	store, err := (&redis.Stores{Lease: term}).Open(redis.Queue{Name: "q", DSN: dsn})
	r.must(err)
	r.Cleanup(func() { store.Close() })
	return store
}

func (r *rig) send(count int) {
	for i := range count {
		_, err := r.store.Send(r.Context(), []transport.Message{{Queue: "q", Type: "t", Body: fmt.Append(nil, i)}})
		r.must(err)
	}
}

// leaseOn returns a lease that nobody keeps, as a dead worker's is.
func leaseOn(store *redis.Store) transport.Lease {
	return store.Lease(transport.Worker{ID: rand.Int64(), Host: "test", Queues: []string{"q"}})
}

func (r *rig) worker() (lease transport.Lease, stop func()) {
	lease = leaseOn(r.store)
	ctx, cancel := context.WithCancel(context.Background())
	kept := make(chan error)
	go func() { kept <- lease.Keep(ctx, func(transport.Notice) {}) }()
	stop = sync.OnceFunc(func() { cancel(); r.must(<-kept) })
	r.Cleanup(stop)
	return lease, stop
}

var one = transport.Claim{Queues: []string{"q"}, Count: 1, Ready: 1, Bytes: 1 << 20}

func (r *rig) take(lease transport.Lease) (d *transport.Delivery) {
	r.Helper()
	testenv.Eventually(r, "a message", func() bool {
		claimed, err := lease.Claim(r.Context(), one)
		if r.must(err); len(claimed.Deliveries) > 0 {
			d = claimed.Deliveries[0]
		}
		return d != nil
	})
	return d
}

func (r *rig) finish(lease transport.Lease, d *transport.Delivery) {
	_, err := lease.Settle(r.Context(), []transport.Settlement{{Delivery: d, Action: transport.Done}})
	r.must(err)
}

type consumer struct {
	Name    string `redis:"name"`
	Pending int    `redis:"pending"`
}

func (r *rig) consumers() (all []consumer) {
	for _, fields := range r.do("XINFO", "CONSUMERS", "s", "symfony").([]any) {
		var c consumer
		r.must(redigo.ScanStruct(fields.([]any), &c))
		all = append(all, c)
	}
	return all
}

func TestOnlyTheDeadLoseTheirMessages(t *testing.T) {
	r := newRig(t, "")
	r.send(3)
	slow, stopSlow := r.worker()
	held := r.take(slow)
	r.do("XREADGROUP", "GROUP", "symfony", "php", "COUNT", 1, "STREAMS", "s", ">")
	r.take(leaseOn(r.store))

	heir, stopHeir := r.worker()
	d := r.take(heir)
	if string(d.Body) != "2" || d.Crashes != 1 || d.LoneCrashes != 1 {
		t.Errorf("got %s with %d crashes, %d alone; want the dead worker's, with one of each", d.Body, d.Crashes, d.LoneCrashes)
	}
	r.finish(heir, d)
	testenv.Eventually(t, "the dead consumer to go", func() bool { return len(r.consumers()) <= 3 })
	r.finish(slow, held)
	stopSlow()
	stopHeir()
	if left := r.consumers(); len(left) != 1 || left[0].Name != "php" || left[0].Pending != 1 {
		t.Errorf("the consumers are %+v, want only PHP's, with its entry", left)
	}
}

func TestPHPsEntryIsTakenAfterTheRedeliverTimeout(t *testing.T) {
	r := newRig(t, "redeliver_timeout=0.3")
	r.do("ACL", "SETUSER", "default", "-@dangerous") // as on many hosted servers
	r.send(1)
	r.do("XGROUP", "CREATE", "s", "symfony", 0)
	r.do("XREADGROUP", "GROUP", "symfony", "php", "STREAMS", "s", ">")
	w, _ := r.worker()
	if d := r.take(w); d.Crashes != 1 {
		t.Errorf("it has %d crashes", d.Crashes)
	}
}

func TestAClaimWhoseReplyIsLostStrandsNothing(t *testing.T) {
	r := newRig(t, "")
	r.send(1)
	proxy := testenv.NewProxy(t, r.server.DSN()+"/s")
	proxy.CutBeforeReply(func(request []byte) bool { return bytes.Contains(request, []byte("XREADGROUP")) })
	lease := leaseOn(r.open(proxy.DSN()))
	if _, err := lease.Claim(t.Context(), one); err == nil {
		t.Fatal("the claim was answered")
	}
	if d := r.take(lease); d.Crashes != 0 {
		t.Errorf("it has %d crashes", d.Crashes)
	}
}

func TestTrimmingSparesWhatIsNotHandled(t *testing.T) {
	r := newRig(t, "delete_after_ack=false&stream_max_entries=10")
	r.send(500)
	w, _ := r.worker()
	for range 300 {
		r.finish(w, r.take(w))
	}
	testenv.Eventually(t, "a trim", func() bool { return r.do("XLEN", "s").(int64) < 500 })
	for i := 300; i < 500; i++ {
		if d := r.take(w); string(d.Body) != fmt.Sprint(i) {
			t.Fatalf("got %s, want %d", d.Body, i)
		}
	}
}

func TestAFullServerCanBeDrained(t *testing.T) {
	r := newRig(t, "")
	r.send(1)
	w, _ := r.worker()
	d := r.take(w)
	r.do("CONFIG", "SET", "maxmemory", 1)
	_, err := w.Settle(t.Context(), []transport.Settlement{{Delivery: d, Action: transport.Retry}})
	r.must(err)
	r.finish(w, r.take(w))
}

func TestDeletingIsRefusedWhereAnotherGroupReads(t *testing.T) {
	r := newRig(t, "")
	r.do("XGROUP", "CREATE", "s", "audit", 0, "MKSTREAM")
	_, err := leaseOn(r.store).Claim(t.Context(), one)
	if _, ok := errors.AsType[*transport.SetupError](err); !ok || !strings.Contains(err.Error(), "delete_after_ack=false") {
		t.Errorf("got %v", err)
	}
}

func TestDiagnoseNamesWhatWouldLoseMessages(t *testing.T) {
	r := newRig(t, "")
	want := func(texts ...string) {
		t.Helper()
		findings, err := r.store.Diagnose(t.Context())
		if r.must(err); len(findings) != len(texts) {
			t.Fatalf("got %q, want %q", findings, texts)
		}
		for i, text := range texts {
			if !strings.Contains(findings[i], text) {
				t.Errorf("got %q, want %q", findings[i], text)
			}
		}
	}
	want("appendonly off")
	r.do("CONFIG", "SET", "appendonly", "yes")
	r.do("CONFIG", "SET", "maxmemory", "1gb")
	r.do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	want("appendfsync everysec", "allkeys-lru")
	r.do("CONFIG", "SET", "appendfsync", "always")
	r.do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	want()
	r.do("ACL", "SETUSER", "default", "-config")
	want("does not show its settings")
}

func TestAWrongPasswordIsNamedButNotShown(t *testing.T) {
	r := newRig(t, "")
	r.do("CONFIG", "SET", "requirepass", "right")
	_, err := r.open("redis://hunter2@"+r.server.Addr()).Depth(t.Context(), []string{"q"})
	if err == nil || !strings.Contains(err.Error(), "check the user and password") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
	_, err = r.open("redis://right@"+r.server.Addr()).Depth(t.Context(), []string{"q"})
	r.must(err)
}

func TestAUserReachesItsOwnDatabase(t *testing.T) {
	r := newRig(t, "")
	r.do("ACL", "SETUSER", "shop", "on", ">right", "~*", "+@all")
	r.do("ACL", "SETUSER", "default", "-@write")
	r.store = r.open("redis://shop:right@" + r.server.Addr() + "/s?dbindex=3")
	r.send(1)
	if r.do("SELECT", 3); r.do("XLEN", "s") != int64(1) {
		t.Error("the message is not in database 3")
	}
}

func TestAConnectionThatDiedAtRestCostsNoCall(t *testing.T) {
	r := newRig(t, "")
	r.send(1)
	sent := time.Now()
	r.do("CLIENT", "KILL", "TYPE", "normal")
	testenv.Eventually(t, "the connection to have rested", func() bool { return time.Since(sent) > 50*time.Millisecond })
	r.send(1)
}

func TestAMessageTravelsOverTLS(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t)
	r := &rig{T: t, server: testenv.NewRedis(t, testenv.RedisOptions{TLS: certificate})}
	open := func(query string) *redis.Store {
		return r.open("rediss://" + r.server.Addr() + "/s?" + strings.ReplaceAll(query, "$", certificate.File))
	}
	for _, query := range []string{"ssl[cafile]=$&ssl[local_cert]=$&ssl[local_pk]=$", "ssl[verify_peer]=false&ssl[local_cert]=$"} {
		r.store = open(query)
		r.send(1)
		w, stop := r.worker()
		r.finish(w, r.take(w))
		stop()
	}
	if _, err := open("ssl[local_cert]=$").Depth(t.Context(), []string{"q"}); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("with an unknown CA, got %v", err)
	}
	if _, err := open("ssl[cafile]=$").Depth(t.Context(), []string{"q"}); err == nil {
		t.Error("a client with no certificate got in")
	}
}

// A hosted server fails over by pointing its name at the replica, and keeps the old connections open.
func TestAFailoverIsFollowed(t *testing.T) {
	r := newRig(t, "")
	name, promoted := testenv.NewProxy(t, r.server.DSN()+"/s"), testenv.NewRedis(t, testenv.RedisOptions{})
	producer, worker := r.open(name.DSN()), leaseOn(r.open(name.DSN()))
	works := func() bool {
		_, sendErr := producer.Send(t.Context(), []transport.Message{{Queue: "q", Type: "t", Body: []byte("1")}})
		claimed, claimErr := worker.Claim(t.Context(), one)
		return sendErr == nil && claimErr == nil && len(claimed.Deliveries) == 1
	}
	testenv.Eventually(t, "a message before the failover", works)
	name.Retarget(promoted.Addr())
	host, port, _ := strings.Cut(promoted.Addr(), ":")
	r.do("REPLICAOF", host, port)
	if works() || !works() {
		t.Error("want one refusal from the old primary, and then the new one")
	}
}

func TestANewWorkerLeavesOthersALeaseAfterARestart(t *testing.T) {
	t.Parallel()
	r := &rig{T: t, server: testenv.NewRedis(t, testenv.RedisOptions{Durable: true})}
	r.store = r.open(r.server.DSN() + "/s")
	r.send(1)
	r.take(leaseOn(r.store))
	taken := time.Now()
	r.must(r.server.Kill())
	testenv.Eventually(t, "the outage to outlast a lease", func() bool { return time.Since(taken) > term })
	restarted := time.Now()
	r.must(r.server.Start())
	newcomer, _ := r.worker()
	if r.take(newcomer); time.Since(restarted) < term {
		t.Errorf("it took the message after %s, before its holder could renew", time.Since(restarted))
	}
}

func TestAClaimTooLargeToArriveIsNotRepeated(t *testing.T) {
	r := newRig(t, "")
	large := transport.Message{Queue: "q", Type: "t", Body: bytes.Repeat([]byte("1"), 100<<10)}
	_, err := r.store.Send(t.Context(), slices.Repeat([]transport.Message{large}, 50))
	r.must(err)
	r.do("CONFIG", "SET", "client-output-buffer-limit", "normal 1mb 0 0")
	lease, all := leaseOn(r.store), transport.Claim{Queues: []string{"q"}, Count: 50, Bytes: 200 << 10}
	if _, err := lease.Claim(t.Context(), all); err == nil {
		t.Fatal("the claim arrived")
	}
	if claimed, err := lease.Claim(t.Context(), all); err != nil || len(claimed.Deliveries) == 0 || claimed.Again == 0 {
		t.Errorf("got %d messages, again in %s, and %v", len(claimed.Deliveries), claimed.Again, err)
	}
}
