package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/messenger/messenger/internal/human"
)

// lateAlert is long enough for any process that could send an alert to have tried.
const lateAlert = 2 * time.Minute

func (x *exam) checkAlerts(ctx context.Context) error {
	backlogs, err := x.store.AlertBacklogs(ctx)
	for _, b := range backlogs {
		waiting := fmt.Sprintf("alerts by %s are not going out, with %d waiting for up to %s", b.Destination, b.Count, human.Duration(b.Waited))
		drop := fmt.Sprintf("; if it is no longer wanted, `worker cancel %d` drops the first", b.First)
		if b.Error != "" {
			x.report(faultIf(b.Waited >= lateAlert), "alerts", waiting+": "+b.Error, "correct that alert, and they will be sent"+drop)
		} else if b.Waited >= lateAlert {
			x.report(Fault, "alerts", waiting, "start a supervisor or consumer that has that alert"+drop)
		}
	}
	return err
}
