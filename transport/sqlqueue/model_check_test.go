package sqlqueue_test

import (
	"fmt"
	"slices"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func (e *entry) String() string {
	return fmt.Sprintf("%s/%s/%s %s, delay %s, TTL %s", e.Queue, e.Key, e.Type, e.KeyMode, e.Delay, e.TTL)
}

func (e *entry) sharesKey(o *entry) bool {
	return o != e && e.Key != "" && o.Key == e.Key && o.Queue == e.Queue
}

func (e *entry) liveOfItsKind(o *entry) bool {
	return e.sharesKey(o) && !o.dead && o.Type == e.Type && o.KeyMode == e.KeyMode
}

func (e *entry) replacedBy(o *entry) bool {
	return e.KeyMode == transport.Latest && e.liveOfItsKind(o) && o.id > e.id && o.holder == nil
}

func (m *model) entry(id string) *entry {
	m.Helper()
	e := m.entries[m.parse(id)]
	if e == nil {
		m.Fatalf("%s has left, or was never committed", id)
	}
	return e
}

func (m *model) forbidAny(e *entry, fault string, match func(*entry) bool) {
	m.Helper()
	if found := m.where(match); len(found) > 0 {
		m.Fatalf("%d (%s) %s %d (%s)", e.id, e, fault, found[0].id, found[0])
	}
}

// checkStart holds a delivery to the promises of keys, time, pauses and priority.
func (m *model) checkStart(e *entry) {
	if e.holder != nil || e.dead || e.delayed || m.paused[e.Queue] {
		m.Fatalf("%d was delivered: held %t, dead %t, delayed %t, paused %t", e.id, e.holder != nil, e.dead, e.delayed, m.paused[e.Queue])
	}
	m.forbidAny(e, "overlaps", func(o *entry) bool { return e.sharesKey(o) && o.holder != nil })
	m.forbidAny(e, "overtakes", func(o *entry) bool { return e.sharesKey(o) && o.id < e.id && !o.dead && !o.late })
	m.forbidAny(e, "runs, though outdated by", e.replacedBy)
	m.forbidAny(e, "goes before the more urgent", func(o *entry) bool {
		return e.Queue == "low" && o.Queue == "high" && o.untouched && o.Key == "" && o.TTL == 0 && !m.paused["high"]
	})
}

func (m *model) checkVerdict(e *entry, verdict sqlqueue.Verdict) {
	taken := e.KeyMode == transport.Unique && len(m.where(e.liveOfItsKind)) > 0
	overtaking := len(m.where(func(o *entry) bool { return e.sharesKey(o) && o.id > e.id && o.holder != nil })) > 0
	free := !e.overtaken && !taken && !overtaking
	justified := map[sqlqueue.Verdict]bool{
		sqlqueue.Retried: free, sqlqueue.Outdated: len(m.where(e.replacedBy)) > 0,
		sqlqueue.Overtaken: e.overtaken, sqlqueue.KeyTaken: taken, sqlqueue.BeingOvertaken: overtaking,
	}
	if !justified[verdict] {
		m.Fatalf("the verdict on %d is %q, but those that fit are %v", e.id, verdict, justified)
	}
}

// supersede lets a message go only for a newer one that has yet to start.
func (m *model) supersede(all []transport.Superseded) {
	for _, gone := range all {
		m.tell("superseded %s", gone.ID)
		e := m.entry(gone.ID)
		if e.holder != nil || len(m.where(e.replacedBy)) == 0 {
			m.Fatalf("%d (%s) is gone, though it is running or nothing replaces it", e.id, e)
		}
		delete(m.entries, e.id)
	}
}

// noticeSuperseded follows a command that does not report what it supersedes.
func (m *model) noticeSuperseded() {
	present := m.texts(`SELECT id FROM messenger_messages`)
	for _, e := range m.where(func(e *entry) bool { return !slices.Contains(present, fmt.Sprint(e.id)) }) {
		m.supersede([]transport.Superseded{{ID: fmt.Sprint(e.id)}})
	}
}

// checkTable wants exactly the model's messages, each with its place and its counts.
func (m *model) checkTable() {
	var want []string
	for _, e := range m.where(func(*entry) bool { return true }) {
		place := e.Queue
		if e.dead {
			place = "failed"
		} else if e.holder != nil {
			place += fmt.Sprint(" held by ", e.holder.id)
		}
		want = append(want, fmt.Sprintf("%d %s: %d failures, %d crashes", e.id, place, e.failures, e.crashes))
	}
	got := m.texts(`
		SELECT id || ' ' || queue_name || coalesce(' held by ' || worker, '') || ': ' || failures || ' failures, ' || crashes || ' crashes'
		FROM messenger_messages ORDER BY id`)
	if !slices.Equal(got, want) {
		m.Fatalf("the table holds\n%q, want\n%q", got, want)
	}
	m.checkKeys()
}

// checkKeys wants no key's head parked, no row but the head to have the turn, and no mark to hide it.
func (r *rig) checkKeys() {
	r.Helper()
	broken := r.texts(`
		SELECT id FROM (
			SELECT id, parked, turn, row_number() OVER (PARTITION BY queue_name, message_key ORDER BY turn <> 0, id) AS place,
			       count(*) FILTER (WHERE turn <> 1) OVER (PARTITION BY queue_name, message_key ORDER BY id) AS marks
			FROM messenger_messages WHERE message_key IS NOT NULL AND origin IS NULL
		) AS m WHERE place = 1 AND parked OR turn = 0 AND (place > 1 OR marks > 1)`)
	if len(broken) > 0 {
		r.Errorf("the rows %s are parked heads, or have a turn that is not theirs", broken)
	}
}
