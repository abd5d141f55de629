package sqlqueue_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

var briefLease = sqlqueue.Options{Lease: 500 * time.Millisecond}

// sturdy is the database for a process whose lease no busy machine makes run out.
func (r *rig) sturdy() *rig {
	other := *r
	other.options.Lease = time.Minute
	return other.elsewhere()
}

// reaper is a process that only renews, often, and so reaps.
func (r *rig) reaper() { r.elsewhere().live("unused") }

// Fault 3: dead workers hold 20,000 messages, the first of unknown types. All
// come back, with no leader among those that look for them.
func TestEveryClaimOfDeadWorkersComesBack(t *testing.T) {
	eachRig(t, briefLease, func(r *rig) {
		r.fill(20_000, "queue_name", "'q'")
		r.exec(`UPDATE messenger_messages SET type = 'unknown' WHERE id <= 100`)
		for range 4 {
			if got := len(r.frozen().claim(5000)); got != 5000 {
				r.Fatalf("claimed %d", got)
			}
		}
		r.reaper()
		r.reaper()
		testenv.Eventually(r, "the messages to be free", func() bool { return r.rows("token IS NOT NULL") == 0 })
		r.wantRows(20_000, "crashes = 1 AND lone_crashes = 0 AND failures = 0")
	})
}

// Fault 4: a message is settled after the reaper has read it and before it writes. It stays done.
func TestMessageSettledUnderTheReaperStaysDone(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	r.send(note("first"), note("settled"))
	h := r.frozen()
	held := h.take("first", "settled")

	gate, err := r.db.Begin()
	r.must(err)
	_, err = gate.Exec(`SELECT FROM messenger_messages WHERE body = 'first' FOR UPDATE`)
	r.must(err)
	freed := make(chan int64)
	go func() {
		n, err := r.store.Release(r.Context(), h.id, "gone")
		r.ok(err)
		freed <- n
	}()
	r.awaitLockWaiters(1)
	h.finish(held[1])
	r.must(gate.Rollback())

	if n := <-freed; n != 1 {
		t.Errorf("freed %d messages, want 1", n)
	}
	r.wantRows(0, "body = 'settled'")
}

func (r *rig) awaitLockWaiters(n int) {
	r.Helper()
	testenv.Eventually(r, "a statement to wait for a lock", func() bool {
		return r.number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) >= n
	})
}

// Fault 4: settling and reaping race. Each message is settled or freed, never both.
func TestSettleAndReleaseNeverBothWin(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		supervisor, kept := r.elsewhere(), 0
		for range 30 {
			r.send(note("m"))
			h := r.frozen()
			d := h.one("m")
			var settled transport.Settled
			var freed int64
			together(2, func(i int) {
				var err error
				if i == 0 {
					freed, err = supervisor.store.Release(r.Context(), h.id, "gone")
				} else {
					settled, err = h.Settle(r.Context(), ending(transport.Dead, d))
				}
				r.ok(err)
			})
			if int(freed) != len(settled.Refused) {
				r.Fatalf("%d freed, and %d refused", freed, len(settled.Refused))
			}
			kept += 1 - int(freed)
			r.wantRows(kept, "queue_name = 'failed' AND crashes = 0")
			r.exec(`DELETE FROM messenger_messages WHERE queue_name = 'q'`)
		}
	})
}

// Fault 5: a holder freezes past its lease, another takes over, and the first
// wakes. Its late settlements change nothing, and it carries on.
func TestFrozenHolderIsFencedAndCarriesOn(t *testing.T) {
	for name, first := range map[string]transport.Message{"plain": note("1"), "keyed": noteWithKey("1", "k", transport.Ordered)} {
		t.Run(name, func(t *testing.T) {
			eachRig(t, briefLease, func(r *rig) {
				r.send(first)
				frozen, heir := r.frozen(), r.sturdy().frozen()
				stale := frozen.one("1")
				r.reaper()
				fresh := heir.one("1")
				if fresh.ID != stale.ID || fresh.Crashes != 1 || fresh.Failures != 0 {
					r.Errorf("redelivered as %+v", fresh)
				}

				r.send(noteWithKey("2", first.Key, first.KeyMode))
				for _, action := range []transport.Action{transport.Done, transport.Release, transport.Retry, transport.Dead, transport.Cancel} {
					if settled, err := frozen.Settle(r.Context(), ending(action, stale)); err != nil || len(settled.Refused) != 1 {
						r.Fatalf("a late settlement %d gave %+v, %v", action, settled, err)
					}
				}
				r.wantRows(1, "body = '1' AND queue_name = 'q' AND failures = 0 AND token IS NOT NULL")

				frozen.thaw()
				if first.Key != "" {
					testenv.Eventually(r, "the old tenure to end", func() bool { return stale.Tenure.Err() != nil })
					frozen.nothing()
				}
				heir.finish(fresh)
				frozen.one("2")
			})
		})
	}
}

func TestClaimVoidedBeforeItsAdmissionHandsItsRowsBack(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	r.send(noteWithKey("1", "k", transport.Ordered), noteWithKey("2", "k", transport.Ordered))
	// As if the worker were reaped and came back between the claim's two transactions.
	r.exec(`CREATE FUNCTION void() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN UPDATE messenger_workers SET voided = NEW.token; RETURN NULL; END'`)
	r.exec(`CREATE TRIGGER void AFTER UPDATE ON messenger_messages FOR EACH ROW WHEN (NEW.token IS NOT NULL) EXECUTE FUNCTION void()`)
	h := r.frozen()
	h.nothing()
	r.exec(`DROP TRIGGER void ON messenger_messages`)
	h.finish(h.one("1"))
	h.one("2")
}

func TestReleaseCountsCrashesAndLoneCrashes(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(note("a"), noteTo("low", "b"), noteTo("other", "bystander"))
		r.frozen("other").one("bystander")

		both := r.frozen("q", "low")
		both.take("a", "b")
		if first, again := both.crash(), both.crash(); first != 2 || again != 0 {
			r.Errorf("freed %d and then %d, want 2 and 0", first, again)
		}
		alone := r.frozen()
		alone.one("a")
		alone.crash()
		deployed := r.frozen()
		deployed.one("a")
		_, err := r.store.Release(r.Context(), deployed.id, "")
		r.must(err)

		got := r.frozen("q", "low").take("a", "b")
		a, b := got[0], got[1]
		if a.Crashes != 2 || a.LoneCrashes != 1 || b.Crashes != 1 || b.LoneCrashes != 0 || a.Failures+b.Failures != 0 {
			r.Errorf("got %+v and %+v", a, b)
		}
		if last := a.History.Last(); len(a.History) != 2 || last.Error != "signal: killed" || last.Host != "test" {
			r.Errorf("the history is %+v", a.History)
		}
		r.wantRows(1, "body = 'bystander' AND token IS NOT NULL AND crashes = 0")
		if n := r.number(`SELECT count(*) FROM messenger_workers`); n != 2 {
			r.Errorf("%d workers are registered, want the 2 that live", n)
		}
	})
}

func TestLeavingAfterARepeatedSettleStrandsNothing(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(note("done"), note("held"))
		h := r.live()
		twice := ending(transport.Done, h.take("done", "held")[0])
		h.settle(twice...)
		_, err := h.Settle(r.Context(), twice)
		r.must(err)
		h.leave()
		r.wantRows(1, "token IS NULL AND crashes = 0")

		_, err = h.Claim(context.Background(), h.upTo(1))
		r.wantError(err, "given up")
	})
}

// Fault 13: one message fails again and again, with long errors that change. Its row stays small.
func TestRowOfAFailingMessageIsBounded(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const failures = 100
		r.send(note("m"))
		h := r.frozen()
		for i := range failures {
			s := retryIn(0, h.one("m"))
			text := strings.Repeat(string(rune('A'+i))+"\x00\xff", 20_000)
			s.Record.History = s.Delivery.History.With(transport.Attempt{Error: text, Stack: text})
			s.Record.Handled = []string{"first"}
			h.settle(s)
		}
		if d := h.one("m"); d.Failures != failures || d.History[0].Error[0] != 'A' {
			r.Errorf("%d failures, the first %.20q", d.Failures, d.History[0].Error)
		}
		r.wantRows(1, "octet_length(history || last_error || handled) < 32768 AND length(handled) < 10")
	})
}

// Fault 14: ids and counts pass 2^31, and a delay is as long as can be. Nothing overflows.
func TestLargeNumbersDoNotOverflow(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.fill(1, "queue_name, id, message_key, failures, crashes, lone_crashes", "'q', 9007199254740993, 'k', 2147483647, 2147483647, 2147483647")
		h := r.frozen()
		h.one("filler")
		h.crash()
		h = r.frozen()
		h.settle(retryIn(0, h.one("filler")))

		d := h.one("filler")
		if d.ID != "9007199254740993" || d.Failures != 1<<31 || d.Crashes != 1<<31 || d.LoneCrashes != 1<<31 {
			r.Errorf("got %+v", d)
		}
		s := retryIn(math.MaxInt64, d)
		h.settle(s)
		r.wantRows(1, "available_at > '2100-01-01'")
		if claimed, err := h.Claim(r.Context(), h.upTo(1)); err != nil || len(claimed.Deliveries) > 0 || claimed.Again < 0 {
			r.Errorf("got %+v, %v", claimed, err)
		}
	})
}

// Fault 6: a message that has crashed a worker alone is held when another crashes the next.
func TestASharedCrashDoesNotHideAMessagesOwn(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(note("first"))
		h := r.frozen()
		h.one("first")
		h.crash()
		own := r.texts(`SELECT history || last_error FROM messenger_messages`)[0]

		r.send(note("second"))
		h = r.frozen()
		h.take("first", "second")
		h.crash()
		r.wantRows(1, "body = 'first' AND crashes = 2")
		if now := r.texts(`SELECT history || last_error FROM messenger_messages ORDER BY id`); now[0] != own || now[1] == "" {
			r.Errorf("the records are %q, and the first was %q", now, own)
		}
	})
}

// If the release got in between, the key's first two messages would both have the turn.
func TestReleaseWaitsForASettleThatHasBegun(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	r.send(note("plain"), inTurn("1"), inTurn("2"))
	h := r.frozen()
	held := h.claim(9)
	obstacle, err := r.db.Begin()
	r.must(err)
	_, err = obstacle.Exec(`SELECT FROM messenger_messages WHERE body = '2' FOR UPDATE`)
	r.must(err)

	together(3, func(i int) {
		r.awaitLockWaiters(i)
		switch i {
		case 0:
			h.finish(held...)
		case 1:
			if freed := h.crash(); freed != 0 {
				r.Errorf("%d messages were taken back", freed)
			}
		case 2:
			r.ok(obstacle.Commit())
		}
	})
	r.frozen().one("2")
	r.wantRows(1, "true")
}
