package sqlqueue_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// forbid makes the database reject a statement that meets a row with the body "bad".
func (r *rig) forbid(event, row string) {
	if r.store.IsSQLite() {
		r.exec(`CREATE TRIGGER forbid BEFORE ` + event + ` ON messenger_messages WHEN ` + row + `.body = 'bad' BEGIN SELECT RAISE(ABORT, 'forbidden'); END`)
		return
	}
	r.exec(`CREATE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'forbidden'; END$$`)
	r.exec(`CREATE TRIGGER forbid BEFORE ` + event + ` ON messenger_messages FOR EACH ROW WHEN (` + row + `.body = 'bad') EXECUTE FUNCTION forbid()`)
}

// blockInserts makes inserts wait, so that senders gather, until it is undone.
func (r *rig) blockInserts() (undo func()) {
	tx, err := r.db.Begin()
	r.must(err)
	if !r.store.IsSQLite() {
		_, err = tx.Exec(`LOCK messenger_messages IN SHARE MODE`)
		r.must(err)
	}
	return func() { r.ok(tx.Rollback()) }
}

func TestRejectedRowFailsOnlyItsSender(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const senders = 40
		r.forbid("INSERT", "NEW")
		time.AfterFunc(200*time.Millisecond, r.blockInserts())
		together(senders, func(i int) {
			messages := []transport.Message{note(fmt.Sprint(i, "a")), note(fmt.Sprint(i, "b"))}
			if i%10 == 5 {
				messages[1] = note("bad")
			}
			receipts, err := r.store.Send(r.Context(), messages)
			if (err != nil) != (i%10 == 5) {
				r.Errorf("sender %d got %v", i, err)
			}
			for j, receipt := range receipts {
				if r.rows(fmt.Sprintf("id = %s AND body = '%s'", receipt.ID, messages[j].Body)) != 1 {
					r.Errorf("sender %d has the receipt of another message", i)
				}
			}
		})
		r.wantRows(2*(senders-4), "true")
	})
}

func TestCancelledSendersAreToldTheTruth(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		errs := make([]error, 60)
		time.AfterFunc(150*time.Millisecond, r.blockInserts())
		together(len(errs), func(i int) {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			if i%2 == 1 {
				time.AfterFunc(time.Duration(i)*3*time.Millisecond, cancel)
			}
			m := note(fmt.Sprint(i))
			if i%7 == 0 { // it goes alone
				m = noteWithKey(fmt.Sprint(i), fmt.Sprint(i), transport.Unique)
			}
			_, errs[i] = r.store.Send(ctx, []transport.Message{m})
		})
		r.send(note("after all the others"))

		for i, err := range errs {
			switch stored := r.rows(fmt.Sprintf("body = '%d'", i)); {
			case err == nil && stored == 1:
			case i%2 == 1 && errors.Is(err, context.Canceled) && (stored == 0 || stored == 1 && strings.Contains(err.Error(), "may have been stored")):
			default:
				r.Errorf("sender %d got %v, and has %d rows", i, err, stored)
			}
		}
	})
}

func TestRejectedSettlementDoesNotStopTheRest(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.forbid("DELETE", "OLD")
		r.send(note("bad"), note("1"), note("2"), note("3"))
		h := r.frozen()
		_, err := h.Settle(r.Context(), ending(transport.Done, h.take("bad", "1", "2", "3")...))
		r.wantError(err, "forbidden")
		r.wantRows(1, "true")
	})
}

func TestLargestBodyArrivesAndEndsItsClaim(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		large := note(strings.Repeat(`é"\`+"\n<ab", transport.MaxBody/8))
		r.send(note("before"), large, note("after"))
		h := r.frozen()
		if got := h.claim(10); len(got) != 2 || !bytes.Equal(got[1].Body, large.Body) {
			r.Fatalf("claimed %.20q", bodiesOf(got))
		}
		h.one("after")

		large.Body = append(large.Body, '!')
		_, err := r.store.Send(r.Context(), []transport.Message{note("with it"), large})
		r.wantError(err, "16 MiB")
		r.wantRows(3, "true")
	})
}

func TestDeadLetterFromAnotherStoreFindsAHomeWhateverItsBytes(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		record := transport.Record{Origin: "broker", Failures: 3, History: transport.History{{Error: "bad \x00\xff"}}}
		binary := transport.Message{Queue: "failed", Type: strings.Repeat("é", transport.MaxName), Body: []byte("\x00\xff\xfe"), Record: record}
		nameless := transport.Message{Queue: "failed", Headers: map[string]string{"\xff": "\x00"}, Record: record}
		mangled := transport.Message{Queue: "failed", Type: "\x00" + strings.Repeat("t", 500), Key: "\x00\xff", KeyMode: transport.Unique, Record: record}
		mangled.Origin = strings.Repeat("o", 500)
		r.send(binary, nameless, mangled)
		r.wantRows(3, "queue_name = 'failed' AND failures = 3 AND last_error LIKE 'bad%'")

		if d := r.frozen("failed").take(string(binary.Body), "")[0]; d.Type != binary.Type || d.Origin != "broker" || d.Defect != nil {
			r.Errorf("got %+v", d)
		}
	})
}

func TestMovedMessageRespectsAUniqueKey(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		m := noteWithKey("m", "k", transport.Unique)
		m.Failures = 1
		if receipts := r.send(m, m); receipts[0].Duplicate || !receipts[1].Duplicate {
			r.Errorf("the receipts are %+v", receipts)
		}
	})
}

func TestKeepHandledRecordsHowMessagesLeft(t *testing.T) {
	eachRig(t, withRules(sqlqueue.Rules{KeepHandled: time.Hour}), func(r *rig) {
		r.send(note("a"), note("b"), version("v1"), version("v2"), note("stale"), noteTo("other", "not kept"))
		h := r.frozen("q", "other")
		got := h.take("a", "b", "v2", "stale", "not kept")
		h.settle(slices.Concat(ending(transport.Done, got[0], got[2], got[4]), ending(transport.Cancel, got[1]), ending(transport.Release, got[3]))...)
		_, err := h.Settle(r.Context(), ending(transport.Done, got[0], got[3]))
		r.must(err)

		want := []string{"q a handled", "q b cancelled", "q v1 superseded", "q v2 handled"}
		if kept := r.texts(`SELECT queue_name || ' ' || body || ' ' || outcome FROM messenger_handled ORDER BY id`); !slices.Equal(kept, want) {
			r.Errorf("kept %q, want %q", kept, want)
		}
	})
}

func TestHeadersWrittenByPlainSQL(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.frozen()
		for _, test := range []struct {
			text   string
			want   map[string]string
			defect bool
		}{
			{text: ``}, {text: `[]`}, {text: `null`}, {text: ` { } `},
			{text: `{"a": "é", "n": 1, "list": [true], "none": null}`, want: map[string]string{"a": "é", "n": "1", "list": "[true]", "none": ""}},
			{text: `{"a":`, defect: true}, {text: `[1]`, defect: true}, {text: `a:1:{s:1:"x";}`, defect: true},
		} {
			r.exec(`INSERT INTO messenger_messages (queue_name, type, body, headers) VALUES ('q', 't', 'not JSON', $1)`, test.text)
			d := h.one("not JSON")
			if !maps.Equal(d.Headers, test.want) || (d.Defect != nil) != test.defect {
				r.Errorf("%s gave %q and the defect %v", test.text, d.Headers, d.Defect)
			}
			h.settle(ending(transport.Dead, d)...)
			if r.number(`SELECT count(*) FROM messenger_messages WHERE origin = 'q' AND headers = $1`, test.text) != 1 {
				r.Errorf("the dead letter lost its headers %s", test.text)
			}
		}
	})
}

func TestKeysWrittenByPlainSQL(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.exec(`INSERT INTO messenger_messages (queue_name, type, body, message_key, key_mode) VALUES
			('q', 't', '1', '42', NULL), ('q', 't', '2', '42', NULL), ('q', 't', 'no key', NULL, 'latest'),
			('q', 't', 'unique', 'u', 'unique'), ('q', 't', 'dropped', 'u', 'unique') ON CONFLICT DO NOTHING`)
		h := r.frozen()
		got := h.take("1", "no key", "unique")
		if got[0].KeyMode != transport.Ordered || got[1].KeyMode != "" {
			r.Errorf("the modes are %q and %q", got[0].KeyMode, got[1].KeyMode)
		}
		h.nothing()
		h.finish(got...)
		h.one("2")
	})
}

func TestPlainSQLIsRefusedWithAReason(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		refused := [][2]string{{"message_key", "''"}, {"key_mode", "'Latest'"}}
		if r.store.IsSQLite() {
			refused = append(refused, [][2]string{
				{"available_at", "'2030-01-01T00:00:00Z'"}, {"available_at", "1700000000"}, {"available_at", "'2030-01-01'"},
				{"expires_at", "'tomorrow'"}, {"message_key", "x'6b'"}, {"message_key", "hex(zeroblob(96))"},
			}...)
		}
		for _, bad := range refused {
			_, err := r.db.Exec(`INSERT INTO messenger_messages (queue_name, type, body, ` + bad[0] + `) VALUES ('q', 't', '', ` + bad[1] + `)`)
			r.wantError(err, bad[0]+" must")
		}
	})
}

func TestOddValuesByPlainSQLStopNoClaim(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		if r.store.IsSQLite() {
			r.fill(1, "queue_name, created_at, available_at, history, failures, crashes, lone_crashes",
				"'q', 1700000000, '0001-01-01 00:00:00', 'junk', '', 1.5, 'x'")
			r.fill(1, "queue_name, available_at", "'q', '9999-12-31 23:59:59'")
			r.fill(1, "queue_name, message_key, available_at", "'q', CAST(x'6bff' AS TEXT), '2020-01-01 00:00:00'")
		} else {
			r.fill(1, "queue_name, created_at, available_at, history", "'q', 'infinity', '-infinity', 'junk'")
			r.fill(1, "queue_name, available_at", "'q', 'infinity'")
			r.fill(1, "queue_name, message_key, available_at", "'q', 'k', '4000-01-01 BC'")
		}
		r.send(note("good"))
		_, err := r.store.Find(r.Context(), []int64{1, 2, 3})
		r.must(err)
		h := r.frozen()
		h.finish(h.take("filler", "filler", "good")...)
		if depths, err := r.store.Depth(r.Context(), []string{"q"}); err != nil || depths[0] != (transport.Depth{Queue: "q", Delayed: 1}) {
			r.Errorf("the depth is %+v, %v", depths, err)
		}
	})
}
