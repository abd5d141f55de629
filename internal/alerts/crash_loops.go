package alerts

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

// crashLoopGap groups the hosts that a bad release reaches one after another.
const crashLoopGap = 10 * time.Minute

// CrashLoops holds a supervisor's news until the database can take it. The zero value is ready for use.
type CrashLoops struct{ byPool sync.Map }

// Report notes a pool of this host that keeps crashing.
func (c *CrashLoops) Report(pool, cause string) {
	host, _ := os.Hostname() // only a label
	cause = oneLine(cause)
	c.byPool.Store(pool, Alert{
		Event: crashLoop, Pool: pool, Host: host, Cause: cause,
		Text: fmt.Sprintf("The pool %s keeps crashing on %s\n%s\nRead the supervisor's log there; `worker doctor` names any other host.", pool, host, cause),
	})
}

func (w *Watch) raiseCrashLoops(ctx context.Context) error {
	for pool, news := range w.CrashLoops.byPool.Range {
		alert := news.(Alert)
		for i := range w.Destinations {
			if d := &w.Destinations[i]; d.CrashLoops {
				if err := w.tellAtMost(ctx, d, crashLoop+" "+alert.Pool, crashLoopGap, alert); err != nil {
					return err
				}
			}
		}
		w.CrashLoops.byPool.Delete(pool)
	}
	return nil
}
