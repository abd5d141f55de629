package app_test

import (
	"context"
	"strings"
	"testing"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/doctor"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/testenv"
)

func TestASupervisorWithNoLiveWorkerTellsOfItsCrashLoop(t *testing.T) {
	t.Parallel()
	a := open(t, "{database: "+testenv.SQLite(t)+", pools: {broken: {command: [sh, -c, 'exit 3']}}}")
	told := make(chan app.Alert, 1)
	a.OnAlert(func(_ context.Context, alert app.Alert) error {
		told <- alert
		return nil
	})
	supervise(t, a, app.SupervisorOptions{})
	testenv.Eventually(t, "the alert", func() bool { return len(told) > 0 })
	if alert := <-told; alert.Event != "crash_loop" || alert.Pool != "broken" || !strings.Contains(alert.Text, "exit status 3") {
		t.Errorf("got %+v", alert)
	}
	testenv.Eventually(t, "doctor's word on it", func() bool {
		found := doctor.New(a.Bus, a.Store).Quick(t.Context(), ops.Stats{})
		return len(found) > 0 && found[0].Check == "crash_loop"
	})
}
