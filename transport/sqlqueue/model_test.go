package sqlqueue_test

import (
	"database/sql"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

var modelSeeds = flag.Uint64("model.seeds", 2, "how many seeds the model tests try")

// Random dispatches, claims, settles, crashes and operators' commands, with the
// store's promises checked after each. The checks are in model_check_test.go.
func TestStoreFollowsItsModel(t *testing.T) {
	t.Parallel()
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			eachRig(t, sqlqueue.Options{}, func(r *rig) {
				m := newModel(r, seed)
				moves := []func(){
					m.dispatch, m.dispatch, m.dispatch, m.dispatchLate, m.endTransaction,
					m.claimSome, m.claimSome, m.claimSome, m.claimSome, m.claimSome,
					m.settleSome, m.settleSome, m.settleSome, m.settleSome, m.crashOne,
					m.cancelOne, m.retryOne, m.togglePause, m.expire, m.passTime,
				}
				for range 300 {
					oneOf(m.random, moves...)()
					m.checkTable()
				}
				m.drain()
			})
		})
	}
}

// An entry is what the model knows of a message that must be in the table.
type entry struct {
	transport.Message
	id                int64
	holder            *holder
	delivery          *transport.Delivery
	failures, crashes int

	dead, delayed bool
	overtaken     bool // a later message with its key was handled while it was dead
	late          bool // committed after later ids, and so free of their order
	untouched     bool // as it was sent, so that no cursor can have passed it
}

type model struct {
	*rig
	random  *rand.Rand
	entries map[int64]*entry
	holders []*holder
	paused  map[string]bool
	open    []lateDispatch
	story   []string
}

type lateDispatch struct {
	tx    *sql.Tx
	entry *entry
}

var modelQueues = []string{"high", "low"}

func newModel(r *rig, seed uint64) *model {
	m := &model{rig: r, random: rand.New(rand.NewPCG(seed, 0)), entries: map[int64]*entry{}, paused: map[string]bool{}}
	for range 3 {
		m.holders = append(m.holders, r.frozen(modelQueues...))
	}
	r.Cleanup(func() {
		for _, line := range m.story[max(0, len(m.story)-40):] {
			if r.Failed() {
				r.Log(line)
			}
		}
	})
	return m
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *model) tell(format string, args ...any) {
	m.story = append(m.story, fmt.Sprintf(format, args...))
}

// where returns the matching entries by id.
func (m *model) where(match func(*entry) bool) (found []*entry) {
	for _, id := range slices.Sorted(maps.Keys(m.entries)) {
		if e := m.entries[id]; match(e) {
			found = append(found, e)
		}
	}
	return found
}

func (m *model) invent(modes ...transport.KeyMode) *entry {
	e := &entry{Message: noteTo(oneOf(m.random, modelQueues...), "m")}
	e.Type = oneOf(m.random, "a", "a", "b")
	if e.KeyMode = oneOf(m.random, modes...); e.KeyMode != "" {
		e.Key = oneOf(m.random, string(e.KeyMode), "mixed")
	}
	switch m.random.IntN(12) {
	case 0:
		e.Delay, e.delayed = time.Hour, true
	case 1:
		e.TTL = time.Millisecond
	}
	return e
}

func (m *model) dispatch() {
	e := m.invent("", transport.Ordered, transport.Ordered, transport.Latest, transport.Latest, transport.Unique)
	receipt := m.send(e.Message)[0]
	m.tell("sent %s: %s", receipt.ID, e)
	if taken := e.KeyMode == transport.Unique && len(m.where(e.liveOfItsKind)) > 0; taken != receipt.Duplicate {
		m.Fatalf("the unique key is taken: %t, but the receipt is %+v", taken, receipt)
	}
	if !receipt.Duplicate {
		e.id, e.untouched = m.parse(receipt.ID), !e.delayed
		m.entries[e.id] = e
	}
}

// dispatchLate leaves out unique keys, for which the next dispatch would wait.
func (m *model) dispatchLate() {
	e := m.invent("", transport.Ordered, transport.Latest)
	tx, receipts := m.sendLate(e.Message)
	e.id, e.late = m.parse(receipts[0].ID), true
	m.tell("sent %d in a transaction: %s", e.id, e)
	if m.open = append(m.open, lateDispatch{tx, e}); m.store.IsSQLite() || len(m.open) > 3 {
		m.endTransaction()
	}
}

func (m *model) endTransaction() {
	if len(m.open) == 0 {
		return
	}
	i := m.random.IntN(len(m.open))
	ending := m.open[i]
	if m.open = slices.Delete(m.open, i, i+1); m.random.IntN(3) == 0 {
		m.must(ending.tx.Rollback())
		return
	}
	m.must(ending.tx.Commit())
	m.tell("committed %d", ending.entry.id)
	m.entries[ending.entry.id] = ending.entry
}

func (m *model) claimSome() {
	h := oneOf(m.random, m.holders...)
	claimed, err := h.Claim(m.Context(), h.upTo(oneOf(m.random, 1, 1, 2, 8)))
	m.must(err)
	m.supersede(claimed.Superseded)
	for _, d := range claimed.Deliveries {
		m.tell("delivered %s", d.ID)
		e := m.entry(d.ID)
		m.checkStart(e)
		e.holder, e.delivery, e.untouched = h, d, false
	}
}

func (m *model) settleSome() {
	m.settleHeld(oneOf(m.random, m.holders...),
		transport.Done, transport.Done, transport.Done, transport.Release, transport.Retry, transport.Dead, transport.Cancel)
}

func (m *model) settleHeld(h *holder, actions ...transport.Action) {
	var settlements []transport.Settlement
	for _, e := range m.where(func(e *entry) bool { return e.holder == h && m.random.IntN(4) > 0 }) {
		s := ending(oneOf(m.random, actions...), e.delivery)[0]
		m.tell("settled %d with action %d", e.id, s.Action)
		e.holder, e.failures = nil, s.Record.Failures
		switch s.Action {
		case transport.Done:
			for _, dead := range m.where(func(o *entry) bool { return o.dead && e.sharesKey(o) && o.id < e.id }) {
				dead.overtaken = true
			}
			delete(m.entries, e.id)
		case transport.Cancel:
			delete(m.entries, e.id)
		case transport.Retry:
			s.Delay = oneOf(m.random, 0, time.Hour)
			e.delayed = s.Delay > 0
		case transport.Dead:
			e.dead = true
		}
		settlements = append(settlements, s)
	}
	settled, err := h.Settle(m.Context(), settlements)
	if m.must(err); len(settled.Refused) > 0 {
		m.Fatalf("the holder of %s was refused", settled.Refused[0].ID)
	}
	m.supersede(settled.Superseded)
}

// crashOne then lets the worker try to settle, as one that was only frozen would.
func (m *model) crashOne() {
	i := m.random.IntN(len(m.holders))
	h := m.holders[i]
	m.holders[i] = m.frozen(modelQueues...)
	var stale []*transport.Delivery
	for _, e := range m.where(func(e *entry) bool { return e.holder == h }) {
		m.tell("crashed with %d", e.id)
		stale, e.holder, e.crashes = append(stale, e.delivery), nil, e.crashes+1
	}
	freed := h.crash()
	settled, err := h.Settle(m.Context(), ending(oneOf(m.random, transport.Done, transport.Dead), stale...))
	if m.must(err); int(freed) != len(stale) || len(settled.Refused) != len(stale) {
		m.Fatalf("of %d messages, %d were freed and %d refused", len(stale), freed, len(settled.Refused))
	}
	m.supersede(settled.Superseded)
}

// listOne returns a matching entry as an operator sees it, or nil.
func (m *model) listOne(match func(*entry) bool) (*entry, []sqlqueue.Summary) {
	all := m.where(match)
	if len(all) == 0 {
		return nil, nil
	}
	e := oneOf(m.random, all...)
	listed, err := m.store.Find(m.Context(), []int64{e.id})
	m.must(err)
	return e, listed
}

func (m *model) cancelOne() {
	e, listed := m.listOne(func(*entry) bool { return true })
	if e == nil {
		return
	}
	m.tell("cancelled %d", e.id)
	removed, interrupted, err := m.store.Cancel(m.Context(), listed)
	if m.must(err); len(removed)+len(interrupted) != 1 || (e.holder == nil) != (len(removed) == 1) {
		m.Fatalf("removed %d and interrupted %d", removed, interrupted)
	}
	if e.holder == nil {
		delete(m.entries, e.id)
	}
	m.noticeSuperseded()
}

func (m *model) retryOne() {
	e, listed := m.listOne(func(e *entry) bool { return e.dead })
	if e == nil {
		return
	}
	verdicts, err := m.store.Retry(m.Context(), listed, sqlqueue.Retry{Queue: e.Queue})
	m.must(err)
	m.tell("retried %d: %s", e.id, verdicts[e.id])
	m.checkVerdict(e, verdicts[e.id])
	if verdicts[e.id] == sqlqueue.Retried || verdicts[e.id] == sqlqueue.Outdated {
		e.dead, e.failures, e.crashes = false, 0, 0
	}
	m.noticeSuperseded()
}

func (m *model) togglePause() {
	queue, change := oneOf(m.random, modelQueues...), m.store.Resume
	if m.paused[queue] = m.random.IntN(4) == 0; m.paused[queue] {
		change = m.store.Pause
	}
	_, err := change(m.Context(), queue)
	m.must(err)
}

func (m *model) expire() {
	_, err := m.store.Expire(m.Context())
	m.must(err)
	for _, id := range m.texts(`SELECT id FROM messenger_messages WHERE origin IS NOT NULL`) {
		if e := m.entry(id); !e.dead {
			if m.tell("expired %s", id); e.TTL == 0 || e.holder != nil {
				m.Fatalf("%s expired, though it is running or has no TTL", id)
			}
			e.dead, e.delayed = true, false
		}
	}
	m.noticeSuperseded()
}

// passTime ends all delays.
func (m *model) passTime() {
	for _, e := range m.where(func(e *entry) bool { return e.delayed }) {
		m.tell("%d fell due", e.id)
		m.exec(`UPDATE messenger_messages SET available_at = created_at WHERE id = $1`, e.id)
		e.delayed = false
	}
}

// drain shows that nothing is stranded.
func (m *model) drain() {
	for len(m.open) > 0 {
		m.endTransaction()
	}
	for _, queue := range modelQueues {
		_, err := m.store.Resume(m.Context(), queue)
		m.must(err)
	}
	clear(m.paused)
	m.passTime()
	testenv.Eventually(m, "every live message to be handled", func() bool {
		m.expire()
		for _, h := range m.holders {
			m.claimSome()
			m.settleHeld(h, transport.Done)
		}
		m.checkTable()
		return len(m.where(func(e *entry) bool { return !e.dead })) == 0
	})
}

func (m *model) parse(id string) int64 {
	n, err := strconv.ParseInt(id, 10, 64)
	m.must(err)
	return n
}
