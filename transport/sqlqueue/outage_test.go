package sqlqueue_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Fault 47: the connection breaks after a claim has committed and before its
// reply arrives. The rows come back at no cost, though the worker lives on.
func TestClaimWithALostReplyStrandsNothing(t *testing.T) {
	for name, test := range map[string]struct {
		message transport.Message
		request string // an argument that tells the request from the others
	}{
		"claim":     {noteTo("lossy", "m"), "lossy"},
		"admission": {transport.Message{Queue: "lossy", Type: "t", Body: []byte("m"), Key: "the key", KeyMode: transport.Latest}, "the key"},
	} {
		t.Run(name, func(t *testing.T) {
			r := postgresRig(t, sqlqueue.Options{Lease: time.Hour})
			proxy := testenv.NewProxy(t, r.dsn)
			h := r.through(proxy.DSN()).frozen("lossy")
			r.send(noteTo("lossy", "first")) // an idle worker would peek before it claims
			h.finish(h.one("first"))
			r.send(test.message)

			proxy.CutBeforeReply(func(request []byte) bool { return bytes.Contains(request, []byte(test.request)) })
			testenv.Eventually(t, "a claim to fail", func() bool {
				claimed, err := h.Claim(t.Context(), h.upTo(1))
				if len(claimed.Deliveries) > 0 {
					t.Fatal("the reply was not lost")
				}
				return err != nil
			})
			testenv.Eventually(t, "the claim to commit", func() bool { return r.rows("token IS NOT NULL") == 1 })

			h.thaw() // it need not claim again for others to get the rows
			if d := r.frozen("lossy").one("m"); d.Crashes != 0 {
				t.Errorf("the message has %d crashes", d.Crashes)
			}
		})
	}
}

func TestRepeatedSettleKnowsItsOwnDeadLetter(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		dying := func(d *transport.Delivery, at int64) transport.Settlement {
			s := ending(transport.Dead, d)[0]
			s.Record.History = d.History.With(transport.Attempt{At: time.Unix(at, 0), Error: "no"})
			return s
		}
		r.send(note("ours"), note("taken over"))
		h := r.frozen()
		got := h.take("ours", "taken over")
		h.settle(dying(got[0], 1), ending(transport.Release, got[1])[0])
		heir := r.frozen()
		heir.settle(dying(heir.one("taken over"), 2))

		settled, err := h.Settle(r.Context(), []transport.Settlement{dying(got[0], 1), dying(got[1], 1)})
		if r.must(err); !slices.Equal(settled.Refused, got[1:]) {
			r.Errorf("refused %q", bodiesOf(settled.Refused))
		}
	})
}

// Fault 48: the database is away for three leases while handlers run. They
// finish once, and the first worker back reaps none of the others.
func TestOutageReapsNobody(t *testing.T) {
	const lease = 1500 * time.Millisecond
	r := postgresRig(t, sqlqueue.Options{Lease: lease})
	r.send(note("plain"), noteWithKey("keyed", "k", transport.Ordered))
	early, late := testenv.NewProxy(t, r.dsn), testenv.NewProxy(t, r.dsn)
	first, second := r.through(early.DSN()).live(), r.through(late.DSN()).live()
	held := second.take("plain", "keyed")
	first.nothing()

	for _, proxy := range []*testenv.Proxy{early, late} {
		proxy.Refuse()
		proxy.Cut()
	}
	away := time.Now()
	<-held[1].Tenure.Done()
	time.Sleep(time.Until(away.Add(3 * lease)))
	early.Resume()
	r.awaitRenewal(first)
	late.Resume()
	r.awaitRenewal(second)

	testenv.Eventually(t, "a settle to get through", func() bool {
		settled, err := second.Settle(t.Context(), ending(transport.Done, held...))
		if len(settled.Refused) > 0 {
			t.Fatal("the worker was reaped")
		}
		return err == nil
	})
	r.wantRows(0, "true")
}

func (r *rig) awaitRenewal(h *holder) {
	r.Helper()
	const query = `SELECT CAST(renewed_at AS text) FROM messenger_workers WHERE id = $1`
	before := strings.Join(r.texts(query, h.id), "")
	testenv.Eventually(r, "a renewal", func() bool { return strings.Join(r.texts(query, h.id), "") != before })
}

// Fault 36: an application holds SQLite's write lock for longer than a lease,
// among eight workers and two producers. Nobody sees an error or is reaped.
func TestHeldWriteLockCostsNothing(t *testing.T) {
	t.Parallel()
	const lease, each = 2 * time.Second, 100
	r := newRig(t, testenv.SQLite(t), sqlqueue.Options{Lease: lease})
	r.send(note("slow"))
	slow := r.elsewhere().live()
	d := slow.one("slow")

	var handled atomic.Int64
	var running sync.WaitGroup
	for range 8 {
		h := r.elsewhere().live()
		running.Go(func() {
			h.work(3, func() bool { return handled.Load() >= 2*each }, func(d *transport.Delivery) transport.Settlement {
				if handled.Add(1); d.Crashes > 0 {
					t.Errorf("%s has a crash", d.Body)
				}
				return succeed(d)
			})
		})
	}
	for producer := range 2 {
		store := r.elsewhere().store
		running.Go(func() {
			for i := range each {
				if producer == 0 && i == each/2 {
					r.holdWriteLock(lease * 3 / 2)
				}
				_, err := store.Send(t.Context(), []transport.Message{note("m")})
				r.ok(err)
			}
		})
	}
	running.Wait()
	r.awaitRenewal(slow)
	slow.finish(d)
	r.wantRows(0, "true")
}

func (r *rig) holdWriteLock(d time.Duration) {
	if tx, err := r.db.Begin(); r.ok(err) {
		time.Sleep(d)
		r.ok(tx.Rollback())
	}
}

// Fault 37: claims and settles are cancelled at random moments. Each message
// exists exactly once, and has moved exactly once.
func TestCancelledCallsLoseAndDoubleNothing(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const messages = 300
		r.fill(messages, "queue_name, message_key", "'q', CASE WHEN i % 2 = 0 THEN 'k' || i % 20 END")
		var moved, cancelled atomic.Int64
		together(2, func(i int) {
			h, random := r.elsewhere().live(), rand.New(rand.NewPCG(37, uint64(i)))
			// hurried repeats a call until it is answered, with a deadline on half of the first tries.
			hurried := func(call func(context.Context) error) {
				if random.IntN(2) == 0 {
					ctx, cancel := context.WithTimeout(r.Context(), time.Duration(random.IntN(1500))*time.Microsecond)
					defer cancel()
					if call(ctx) == nil {
						return
					}
					cancelled.Add(1)
				}
				testenv.Eventually(r, "an answer", func() bool { return call(r.Context()) == nil })
			}
			for deadline := time.Now().Add(time.Minute); moved.Load() < messages && time.Now().Before(deadline); {
				var claimed transport.Claimed
				hurried(func(ctx context.Context) (err error) {
					claimed, err = h.Claim(ctx, h.upTo(4))
					return err
				})
				hurried(func(ctx context.Context) error {
					_, err := h.Settle(ctx, ending(transport.Dead, claimed.Deliveries...))
					return err
				})
				moved.Add(int64(len(claimed.Deliveries)))
			}
		})
		if moved.Load() != messages || cancelled.Load() == 0 {
			r.Errorf("%d deliveries of %d messages, with %d calls cancelled", moved.Load(), messages, cancelled.Load())
		}
		r.wantRows(messages, "queue_name = 'failed' AND failures = 1 AND crashes = 0 AND token IS NULL")
		r.wantRows(messages, "true")
	})
}

const listeners = `FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle'`

// Fault 31: the listening backend is terminated, and then its connection goes
// silent. Polling goes on, and the worker listens again.
func TestListenerComesBack(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{Lease: time.Minute})
	proxy := testenv.NewProxy(t, r.dsn)
	h := r.through(proxy.DSN()).live()
	newListener := func(old int) (pid int) {
		testenv.Eventually(t, "a new listener", func() bool {
			pid = r.number(`SELECT coalesce(max(pid), 0) `+listeners+` AND pid <> $1`, old)
			return pid != 0
		})
		return pid
	}

	first := newListener(0)
	r.exec(`SELECT pg_terminate_backend(` + strconv.Itoa(first) + `)`)
	r.fill(1, "queue_name", "'q'")
	h.finish(h.one("filler"))
	second := newListener(first)
	h.wantWoken(func() { r.send(note("1")) })

	proxy.StallOpen()
	testenv.Eventually(t, "polling to go on", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		claimed, _ := h.Claim(ctx, h.upTo(1)) // the first may meet a silent connection
		return len(claimed.Deliveries) == 1
	})
	newListener(second)
	h.wantWoken(func() { r.send(note("2")) })
	proxy.Cut()
}

func TestUnreachableServerIsOneLineWithoutThePassword(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	proxy := testenv.NewProxy(t, r.dsn)
	sendAs := func(ctx context.Context, user, want string) *sqlqueue.Store {
		t.Helper()
		address, err := url.Parse(proxy.DSN())
		r.must(err)
		address.User = url.UserPassword(user, "hunter2")
		store := open(t, address.String(), sqlqueue.Options{})
		err = store.Ready(ctx)
		r.wantError(err, want, proxy.Addr())
		if _, fatal := errors.AsType[*transport.SetupError](err); fatal || strings.Contains(err.Error()+store.String(), "hunter2") {
			t.Errorf("got %#v: %v", err, err)
		}
		return store
	}

	sendAs(t.Context(), "stranger", "refused the connection")
	proxy.Stall()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	sendAs(ctx, "postgres", "did not answer in time")
	proxy.Resume()
	proxy.Refuse()
	store := sendAs(t.Context(), "postgres", "cannot reach")

	proxy.Resume()
	r.must(store.Ready(t.Context()))
}
