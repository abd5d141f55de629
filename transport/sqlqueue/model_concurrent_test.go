package sqlqueue_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Producers, workers that fail and crash, and an operator all run at once, and
// nothing repairs keys. No key overlaps or goes backwards, and nothing is lost or stranded.
func TestKeysHoldUnderConcurrency(t *testing.T) {
	t.Parallel()
	for seed := range (*modelSeeds + 2) / 3 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			eachRig(t, withRules(sqlqueue.Rules{KeepHandled: time.Hour}), func(r *rig) {
				const producers, workers = 4, 5
				c := &crowd{rig: r, running: map[string]bool{}, started: map[string]int{}, ended: map[string]bool{}, owed: map[string]bool{}}
				c.producing.Store(producers)
				together(producers+workers+1, func(i int) {
					switch random := rand.New(rand.NewPCG(seed, uint64(i))); {
					case i < producers:
						c.produce(random, i)
					case i < producers+workers:
						c.consume(random)
					default:
						c.operate(random)
					}
				})
				// Remove does not report what it supersedes.
				for _, id := range r.texts(`SELECT id FROM messenger_handled WHERE outcome = 'superseded' AND key_mode = 'latest'`) {
					c.ended[id] = true
				}
				for id := range c.owed {
					if !c.ended[id] {
						r.Errorf("%s was lost", id)
					}
				}
			})
		})
	}
}

// A crowd's bodies count up within each key, in the order of their commits.
type crowd struct {
	*rig
	producing atomic.Int64

	mu          sync.Mutex
	running     map[string]bool // by key
	started     map[string]int  // the highest body, by key
	owed, ended map[string]bool // by id
}

func (c *crowd) produce(random *rand.Rand, producer int) {
	defer c.producing.Add(-1)
	store := c.elsewhere().store
	for n := range 100 {
		mode := oneOf(random, transport.Ordered, transport.Ordered, transport.Latest, transport.Latest, transport.Unique)
		m := noteWithKey(fmt.Sprint(n), fmt.Sprint(producer, oneOf(random, mode, "mixed")), mode)
		m.Type, m.Delay = oneOf(random, "a", "b"), oneOf(random, 0, 0, 0, 5*time.Millisecond)
		if receipt := c.dispatch(random, store, m); receipt.ID != "" {
			c.mu.Lock()
			c.owed[receipt.ID] = true
			c.mu.Unlock()
		}
		time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
	}
}

func (c *crowd) dispatch(random *rand.Rand, store *sqlqueue.Store, m transport.Message) (stored transport.Receipt) {
	if random.IntN(4) > 0 {
		if receipts, err := store.Send(c.Context(), []transport.Message{m}); c.ok(err) {
			stored = receipts[0]
		}
		return stored
	}
	tx, err := c.db.Begin()
	if !c.ok(err) {
		return stored
	}
	receipts, err := store.InSQL(tx).Send(c.Context(), []transport.Message{m})
	time.Sleep(time.Millisecond)
	if !c.ok(err) || random.IntN(3) == 0 {
		c.ok(tx.Rollback())
	} else if c.ok(tx.Commit()) {
		stored = receipts[0]
	}
	return stored
}

func (c *crowd) finished() bool {
	return c.Failed() || c.producing.Load() == 0 && c.rows("origin IS NULL") == 0
}

func (c *crowd) consume(random *rand.Rand) {
	process := c.elsewhere()
	h := process.frozen()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		claimed, err := h.Claim(c.Context(), h.upTo(oneOf(random, 1, 3, 20)))
		c.ok(err)
		c.begin(claimed.Deliveries)
		time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
		if len(claimed.Deliveries) == 0 && c.finished() {
			return
		}

		var settlements []transport.Settlement
		crashes := random.IntN(15) == 0
		for _, d := range claimed.Deliveries {
			action := oneOf(random, transport.Done, transport.Done, transport.Done, transport.Done, transport.Release, transport.Retry, transport.Dead)
			settlements = append(settlements, ending(action, d)...)
		}
		if crashes {
			c.end(ending(transport.Release, claimed.Deliveries...), claimed.Superseded)
			_, err := process.store.Release(c.Context(), h.id, "killed")
			c.ok(err)
			h = process.frozen()
			continue
		}
		c.end(settlements, claimed.Superseded)
		settled, err := h.Settle(c.Context(), settlements)
		if c.ok(err) && len(settled.Refused) > 0 {
			c.Errorf("the holder of %s was refused", settled.Refused[0].ID)
		}
		c.end(nil, settled.Superseded)
	}
	c.Errorf("%d messages are stranded", c.rows("origin IS NULL"))
}

func (c *crowd) begin(deliveries []*transport.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range deliveries {
		n, _ := strconv.Atoi(string(d.Body))
		if c.running[d.Key] || n < c.started[d.Key] || c.ended[d.ID] {
			c.Errorf("%s began as number %d of %q: overlap %t, after number %d, ended before %t", d.ID, n, d.Key, c.running[d.Key], c.started[d.Key], c.ended[d.ID])
		}
		c.running[d.Key], c.started[d.Key] = true, n
	}
}

func (c *crowd) end(settlements []transport.Settlement, superseded []transport.Superseded) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range settlements {
		c.running[s.Delivery.Key] = false
		if s.Action == transport.Done || s.Action == transport.Dead {
			c.ended[s.Delivery.ID] = true
		}
	}
	for _, gone := range superseded {
		c.ended[gone.ID] = true
	}
}

// operate removes waiting messages, often heads, and checks the keys meanwhile.
func (c *crowd) operate(random *rand.Rand) {
	for ; !c.finished(); time.Sleep(10 * time.Millisecond) {
		c.checkKeys()
		id := c.number(`SELECT coalesce(min(id), 0) FROM messenger_messages WHERE token IS NULL AND origin IS NULL AND id % 3 = $1`, random.IntN(3))
		listed, err := c.store.Find(c.Context(), []int64{int64(id)})
		c.ok(err)
		removed, err := c.store.Remove(c.Context(), listed)
		if c.ok(err) && len(removed) > 0 {
			c.end(nil, []transport.Superseded{{ID: strconv.Itoa(id)}})
		}
	}
}
