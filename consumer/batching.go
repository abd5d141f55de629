package consumer

import (
	"slices"
	"time"
)

// gather adds a message to the batch for its lane and type. From here on it is
// promised a run: it counts toward the limit and is never stale.
func (c *consumer) gather(now time.Time, t *task) {
	i := slices.IndexFunc(c.gathering, func(batch *task) bool {
		return batch.lane == t.lane && batch.first().Type == t.first().Type
	})
	if i < 0 {
		c.gathering = append(c.gathering, t)
		c.alarm.by(now.Add(t.batchWait))
	} else {
		c.gathering[i].deliveries = append(c.gathering[i].deliveries, t.deliveries...)
		c.gathering[i].bytes += t.bytes
	}
	c.sealBatches(func(batch *task) bool { return len(batch.deliveries) >= batch.batchSize || batch.bytes >= maxBytes })
	c.admit(now, t)
}

func (c *consumer) sealDueBatches(now time.Time) {
	c.sealBatches(func(batch *task) bool { return c.alarm.reached(now, batch.claimedAt.Add(batch.batchWait)) })
}

// sealBatches lets the chosen batches start as they are.
func (c *consumer) sealBatches(chosen func(*task) bool) {
	c.gathering = slices.DeleteFunc(c.gathering, func(batch *task) bool {
		if !chosen(batch) {
			return false
		}
		c.push(batch)
		return true
	})
}

// toGather is how many messages to claim for the open batches. It grows only
// while claims bring their types, or it would fill the buffer with others.
func (c *consumer) toGather() (missing int) {
	for _, batch := range c.gathering {
		missing += batch.batchSize - len(batch.deliveries)
	}
	return min(missing, growth*c.lastGathered)
}
