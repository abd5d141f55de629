package sqlqueue

import (
	"sync"
	"sync/atomic"
	"time"
)

// The steps of upkeep are [Store.Expire], [Store.FinishCancels], [Store.RepairKeys]
// and the prunings. Any number of processes may run them at once, and each leaves
// what takes long to its next call.

// BatchSize is how many messages upkeep and operators change in one transaction.
const BatchSize = 1000

// inBatches repeats a step while it finds a full batch, for about a second at most.
func inBatches(batch func() (found int, err error)) error {
	for start := time.Now(); ; {
		if found, err := batch(); err != nil || found < BatchSize || time.Since(start) > time.Second {
			return err
		}
	}
}

// bookmarks say where the steps that walk through all keys go on.
type bookmarks struct {
	repaired atomic.Pointer[key]
	parked   sync.Map // of queue to Position
}

func (b *bookmarks) parkedIn(queue string) Position {
	value, _ := b.parked.Load(queue)
	position, _ := value.(Position)
	return position
}
