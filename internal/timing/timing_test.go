package timing

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestTicks(t *testing.T) {
	const amsterdam = "Europe/Amsterdam"
	for name, c := range map[string]struct{ cron, zone, from, want string }{
		"the clocks go forward":    {"30 2 * * *", amsterdam, "2027-03-27T12:00:00Z", "03-28T03:00+02 03-29T02:30+02"},
		"the clocks go back":       {"30 2 * * *", amsterdam, "2027-10-30T12:00:00Z", "10-31T02:30+02 11-01T02:30+01"},
		"within the repeated hour": {"30 2 * * *", amsterdam, "2027-10-31T01:10:00Z", "11-01T02:30+01"},
		"just after the gap":       {"30 3 * * *", amsterdam, "2027-03-27T12:00:00Z", "03-28T03:30+02"},
		"forward in the west":      {"30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "03-14T03:00-04 03-15T02:30-04"},
		"back in the west":         {"30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", "11-07T01:30-04 11-08T01:30-05"},
		"hourly keeps its pace":    {"30 * * * *", amsterdam, "2027-10-31T00:00:00Z", "10-31T02:30+02 10-31T02:30+01 10-31T03:30+01"},
		"days follow the zone":     {"@every 24h", amsterdam, "2027-03-27T12:00:00Z", "03-28T00:00+01 03-29T00:00+02"},
		"an interval is aligned":   {"@every 15m", "", "2027-01-01T00:07:00Z", "01-01T00:15+00 01-01T00:30+00"},
		"a day that never comes":   {"0 0 30 2 MON", "", "2027-01-01T00:00:00Z", "02-01T00:00+00 02-08T00:00+00"},
		"a day or a weekday":       {"0 0 5 * MON", "", "2027-01-01T00:00:00Z", "01-04T00:00+00 01-05T00:00+00"},
	} {
		timing, err := Parse(c.cron, 0, c.zone)
		if err != nil {
			t.Fatal(err)
		}
		from, _ := time.Parse(time.RFC3339, c.from)
		tick := from
		for want := range strings.FieldsSeq(c.want) {
			if tick = timing.Next(tick); tick.Format("01-02T15:04-07") != want {
				t.Errorf("%s: got %s; want %s", name, tick, want)
			}
		}
		if last := timing.Latest(from.AddDate(-20, 0, 0), tick.Add(time.Minute)); !last.Equal(tick) {
			t.Errorf("%s: the latest is %s; want %s", name, last, tick)
		}
	}
}

func TestBadTimingsAreExplained(t *testing.T) {
	for expression, want := range map[string]string{"": "either", "x": "not a cron", "0 0 30 2 *": "never", "TZ=UTC * * * * *": "time zone"} {
		if _, err := Parse(expression, 0, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", expression, err, want)
		}
	}
}
