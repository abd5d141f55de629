//go:build linux

package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/tests/campaign/journal"
)

const (
	batchSize  = 50
	maxRetries = 2
	retryDelay = 50 * time.Millisecond
)

// The config of each host takes the database, the lease, maxRetries and retryDelay.
// No message here crashes its worker, so none may die of the campaign's kills.
const configFormat = `
database: %q
lease: %s
retry_strategy: {max_retries: %d, delay: %s, multiplier: 1, jitter: 0}
transports:
  high: {max_crashes: 1000}
  bulk: {max_crashes: 1000}
  slow: {max_crashes: 1000}
pools:
  quick: {consume: [high, bulk], processes: 1, concurrency: 4, limit: 50000}
  slow: {consume: [slow, bulk], processes: 1, concurrency: 16}
`

// A task is the campaign's one type of message.
type task struct {
	Number int
	journal.Spec
	Work time.Duration `json:",omitzero"` // long enough for faults to find handlers running
}

func (task) MessageType() string { return "task" }

// MessageStamps implements [messenger.Stamped].
func (t task) MessageStamps() []messenger.Stamp {
	transport := "bulk"
	switch {
	case t.Class != "":
		transport = "slow"
	case t.Delay > 0 || t.Fails > 0:
		transport = "high"
	}
	stamps := []messenger.Stamp{messenger.To(transport), messenger.Delay(t.Delay)}
	switch key := string(t.Class) + strconv.Itoa(t.Key); t.Class {
	case journal.Ordered:
		return append(stamps, messenger.InOrder(key))
	case journal.Latest:
		return append(stamps, messenger.LatestOnly(key))
	case journal.Unique:
		return append(stamps, messenger.Unique(key))
	}
	return stamps
}

// A method is a way to dispatch a batch.
type method int

const (
	together method = iota
	singly          // all at once, so that they share commits
	committed
	rolledBack
)

// newBatch returns the same tasks whenever it is given the same seed and number.
func newBatch(seed uint64, number int) ([]task, method) {
	random := rand.New(rand.NewPCG(seed, uint64(number)))
	how := weighted(random, []method{together, singly, committed, rolledBack}, func(m method) int { return []int{70, 10, 17, 3}[m] })
	tasks := make([]task, batchSize)
	for i := range tasks {
		tasks[i] = newTask(random, number)
	}
	// A unique dispatch waits for others of its key, so one order keeps batches from deadlocking.
	slices.SortStableFunc(tasks, func(a, b task) int { return cmp.Compare(a.Key, b.Key) })
	for i := range tasks {
		tasks[i].Number = number*batchSize + i
		if how == committed || how == rolledBack {
			tasks[i].Tx = number
		}
	}
	return tasks, how
}

func newTask(random *rand.Rand, batch int) (t task) {
	shares := map[journal.Class]int{"": 85, journal.Ordered: 5, journal.Latest: 4, journal.Unique: 3, journal.Transactional: 3}
	classes := []journal.Class{"", journal.Ordered, journal.Latest, journal.Unique, journal.Transactional}
	t.Class = weighted(random, classes, func(c journal.Class) int { return shares[c] })
	if t.Class != "" {
		t.Work = between(random, 0, 20*time.Millisecond)
	}
	if t.Class != "" && t.Class != journal.Transactional {
		// A few keys are busy at a time and then never again, so that many have a last message.
		const batchesPerKey, busyKeys = 32, 8
		t.Key = 1 + batch/batchesPerKey*busyKeys + random.IntN(busyKeys)
		if random.IntN(100) == 0 {
			t.Work = between(random, 0, time.Second)
		}
	}
	if random.IntN(100) < 8 {
		t.Delay = between(random, time.Millisecond, time.Second)
	}
	if random.IntN(100) < 4 {
		t.Fails = 1 + random.IntN(maxRetries+1)
	}
	return t
}

func weighted[T any](random *rand.Rand, choices []T, weight func(T) int) (chosen T) {
	total := 0
	for _, choice := range choices {
		if total += weight(choice); random.IntN(total) < weight(choice) {
			chosen = choice
		}
	}
	return chosen
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
