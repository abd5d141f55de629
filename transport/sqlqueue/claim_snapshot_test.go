package sqlqueue_test

import (
	"database/sql"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Fault 33: a snapshot is held open while many messages go through. Claims
// still find what lands behind their cursor.
func TestClaimsHoldUpUnderAnOldSnapshot(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	r.holdSnapshot()
	hidden := r.hideMessages()

	const messages = 20_000
	r.fill(messages, "queue_name", "'q'")
	h, handled := r.live(), 0
	h.work(500, func() bool { return handled == messages }, func(d *transport.Delivery) transport.Settlement {
		if handled++; string(d.Body) != "filler" {
			t.Errorf("claimed %s", d.Body)
		}
		return succeed(d)
	})
	h.findEach(hidden)
}

func TestRowsBehindTheCursorAreFoundOnceRescansAreSlow(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	r.holdSnapshot()
	hidden := r.hideMessages()
	hidden["backdated"] = func() {
		r.exec(`INSERT INTO messenger_messages (queue_name, type, body, available_at) VALUES ('q', 't', 'backdated', '2001-01-01')`)
	}

	h := r.live()
	for dead := 30_000; !sqlqueue.LooksBehind(h.Lease); dead *= 2 {
		r.exec(`INSERT INTO messenger_messages (queue_name, type, body, available_at, token)
			SELECT 'q', 't', '', '2000-01-01', -1 FROM generate_series(1, $1::int)`, dead)
		r.exec(`DELETE FROM messenger_messages WHERE token = -1`)
		rescans := 0
		testenv.Eventually(t, "some rescans", func() bool {
			h.nothing()
			rescans++
			return rescans > 50 || sqlqueue.LooksBehind(h.Lease)
		})
	}
	h.findEach(hidden)
}

func (r *rig) holdSnapshot() {
	snapshot, err := r.db.BeginTx(r.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	r.must(err)
	_, err = snapshot.Exec(`SELECT FROM messenger_messages`)
	r.must(err)
}

// hideMessages stores messages that cannot be claimed yet, and returns by body what makes each claimable.
func (r *rig) hideMessages() map[string]func() {
	late, _ := r.sendLate(note("late"))
	r.send(note("released"), note("crashed"), noteWithKey("1", "k", transport.Ordered), noteWithKey("unparked", "k", transport.Ordered))
	other, doomed := r.elsewhere().frozen(), r.elsewhere().frozen()
	released := other.one("released")
	doomed.one("crashed")
	first := other.one("1")
	other.thaw()
	doomed.thaw()
	return map[string]func(){
		"late":     func() { r.must(late.Commit()) },
		"released": func() { other.settle(ending(transport.Release, released)...) },
		"crashed":  func() { doomed.crash() },
		"unparked": func() { other.finish(first) },
	}
}

func (h *holder) findEach(hidden map[string]func()) {
	for body, reveal := range hidden {
		h.nothing()
		reveal()
		h.finish(h.one(body))
	}
	h.wantRows(0, "true")
}
