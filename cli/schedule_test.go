package cli

import (
	"context"
	"strings"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
)

func TestSchedulesFromConfigAndGoAreListedAndRun(t *testing.T) {
	p := newProject(t, `{transports: {t: {}}, routing: {a: t}, schedule: {nightly: {cron: "30 2 1 1 *", timezone: Europe/Amsterdam, type: a}}}`)
	p.setup = func(_ context.Context, a *app.App) error {
		return a.Schedule(app.Schedule{Name: "coded", Cron: "@yearly", Message: messenger.Raw{Type: "a"}})
	}
	for _, c := range [][2]string{
		{"schedule run coded", "1\n"},
		{"schedule run nightli", `did you mean "nightly"`},
		{"schedule list", "never"},
		{"schedule list --format json", "-01-01T02:30:00+01:00"},
	} {
		if got := p.run(t, c[0], ""); !strings.Contains(got.stdout+got.stderr, c[1]) {
			t.Errorf("%s: got %+v; want %q", c[0], got, c[1])
		}
	}
}

func TestAScheduleWithNoRouteIsRefusedAtTheStart(t *testing.T) {
	p := newProject(t, `{transports: {t: {}}, schedule: {nightly: {every: 1h, type: a}}}`)
	for _, commandLine := range []string{"check", "consume"} {
		if got := p.run(t, commandLine, ""); got.status != 1 || !strings.Contains(got.stderr, "has no route") {
			t.Errorf("%s: got %+v", commandLine, got)
		}
	}
}
