package checker

import (
	"cmp"
	"time"

	"github.com/messenger/messenger/tests/campaign/journal"
)

const (
	// tick is the resolution of the coarser database's clock.
	tick = time.Millisecond
	// unchecked is how long past a recovery pgx's pool trusts a connection: it pings those idle for a second.
	unchecked = time.Second - recovery
)

// checkRuns sees that each run of a message was due, and called for.
func (c *check) checkRuns(m *message) {
	for i, r := range m.runs {
		c.report.Runs++
		if c.dispossessed(r, c.settledBy(r)+c.Lease) != nil {
			c.report.Exposed++
		}
		if r.start+tick < m.offered+m.Delay {
			c.violate(Early, "it ran before its delay was over", m)
		}
		if i == 0 {
			c.checkCounts(&run{start: m.offered}, r)
			continue
		}
		earlier := m.runs[i-1]
		c.checkCounts(earlier, r)
		if earlier.outcome == journal.Failed && r.failures > earlier.failures {
			c.checkRetry(earlier, r)
		} else {
			c.checkRepeat(earlier, r)
		}
	}
}

func (c *check) checkCounts(earlier, r *run) {
	failures, crashes := r.failures-earlier.failures, r.crashes-earlier.crashes
	switch {
	case failures < 0 || crashes < 0:
		c.violate(Miscounted, "a count went down", r.message)
	case failures > 1, failures == 1 && earlier.outcome != journal.Failed:
		c.violate(Miscounted, "it was charged a failure that its handler did not choose", r.message)
	case crashes > 0 && crashes > c.crashesPossible(earlier.start, r.start):
		c.violate(Miscounted, "it was charged a crash that no fault explains", r.message)
	case crashes == 0 && earlier.pid != 0 && earlier.outcome == "":
		c.violate(Miscounted, "its process was killed, and no crash was counted", r.message)
	}
}

func (c *check) checkRetry(failed, r *run) {
	c.report.Retries++
	if r.failures > c.MaxRetries {
		c.violate(Miscounted, "it ran after its last retry", r.message)
	}
	if r.start+tick < failed.end+c.RetryDelay {
		c.violate(Early, "it was retried before its delay was over", r.message)
	}
}

func (c *check) checkRepeat(earlier, r *run) {
	if fault := c.excuse(earlier, r); fault != nil {
		c.report.Repeats[fault.Fault]++
	} else {
		c.violate(Repeated, "it ran again, and no fault explains that", r.message)
	}
}

// excuse returns the fault that undid the earlier of two runs, or nil.
func (c *check) excuse(earlier, r *run) (fault *journal.Entry) {
	if r.crashes > earlier.crashes {
		fault = c.dispossessed(earlier, r.start)
	}
	switch {
	case earlier.outcome == journal.Aborted:
		// The application's pool may have handed it a connection that broke a moment before.
		inPool := *earlier
		inPool.start -= unchecked
		return cmp.Or(fault, c.silenced(&inPool, earlier.end, earlier.end, 0, journal.Frozen, journal.CutOff, journal.Outage))
	case r.message.Key != 0 && (earlier.outcome == journal.Interrupted || earlier.outcome == journal.Failed):
		// A worker that doubts its lease gives up its keys, and counts no failure meanwhile.
		return cmp.Or(fault, c.silenced(earlier, earlier.end, earlier.end+recovery, c.doubt, journal.Frozen, journal.CutOff, journal.Outage))
	}
	return fault
}
