// Package timing works out when a schedule ticks, from a cron expression or an interval.
package timing

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/netresearch/go-cron"

	"github.com/messenger/messenger/internal/units"
)

const day = 24 * time.Hour

// A Timing says when a schedule ticks. All hosts work out the same ticks.
type Timing struct {
	text string
	zone *time.Location
	next func(after time.Time) time.Time
	// byWallClock says that next works on what the zone's clocks show, given as
	// UTC, so that a change of the clocks neither skips nor doubles a tick.
	byWallClock bool
}

// Parse takes either a cron expression or an interval. An empty zone is UTC.
func Parse(expression string, every time.Duration, zone string) (Timing, error) {
	location, err := time.LoadLocation(zone)
	switch {
	case err != nil:
		return Timing{}, fmt.Errorf("unknown time zone %.60q; write a name such as Europe/Amsterdam, and check that tzdata is installed", zone)
	case (expression == "") == (every == 0):
		return Timing{}, errors.New("it needs either cron or every; give it one of the two")
	case every < 0:
		return Timing{}, errors.New("every is negative; give a length of time")
	case every > 0:
		return interval(every, location), nil
	}
	return parseCron(strings.Join(strings.Fields(expression), " "), location)
}

// interval counts from 1970, so that its ticks do not depend on when a host started.
func interval(every time.Duration, zone *time.Location) Timing {
	return Timing{
		text: "every " + units.FormatDuration(every), zone: zone, byWallClock: every%day == 0,
		next: func(after time.Time) time.Time { return after.Add(every - time.Duration(after.UnixNano())%every) },
	}
}

func parseCron(expression string, zone *time.Location) (Timing, error) {
	if strings.Contains(expression, "TZ=") {
		return Timing{}, errors.New("holds a time zone; move it to the timezone key")
	}
	// As in a crontab, a day of the month and a weekday are alternatives.
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)
	parsed, err := parser.Parse(expression)
	if err != nil {
		return Timing{}, fmt.Errorf(`not a cron expression (%w); write minute, hour, day, month and weekday, as in "30 2 * * *"`, err)
	}
	switch parsed := parsed.(type) {
	case cron.ConstantDelaySchedule:
		if parsed.Delay > 0 {
			return interval(parsed.Delay, zone), nil
		}
	case *cron.SpecSchedule:
		const allHours = 1<<24 - 1 // such a job keeps its pace through a change of the clocks
		t := Timing{text: expression, zone: zone, next: parsed.Next, byWallClock: parsed.Hour&allHours != allHours}
		if parsed.Location = zone; t.byWallClock {
			parsed.Location = time.UTC
		}
		if !t.Next(time.Now()).IsZero() {
			return t, nil
		}
	}
	return Timing{}, errors.New("names a time that never comes; check the day and the month")
}

// Zone returns the time zone of the ticks.
func (t Timing) Zone() *time.Location { return t.zone }

func (t Timing) String() string { return t.text + " " + t.zone.String() }

// Next returns the first tick after a time, or the zero time if there is none.
func (t Timing) Next(after time.Time) time.Time {
	if !t.byWallClock {
		return t.next(after).In(t.zone)
	}
	for wall := t.next(t.wallClock(after)); !wall.IsZero(); wall = t.next(wall) {
		if tick := t.firstReached(wall); tick.After(after) {
			return tick
		}
	}
	return time.Time{}
}

func (t Timing) offset(at time.Time) time.Duration {
	_, seconds := at.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (t Timing) wallClock(at time.Time) time.Time { return at.UTC().Add(t.offset(at)) }

// firstReached returns when the zone's clocks first show wall, or jump past it.
func (t Timing) firstReached(wall time.Time) time.Time {
	asBefore := wall.Add(-t.offset(wall.Add(-day))).In(t.zone)
	if t.wallClock(asBefore).Equal(wall) {
		return asBefore
	}
	change, _ := asBefore.ZoneBounds()
	if asAfter := wall.Add(-t.offset(asBefore)); asAfter.After(change) {
		return asAfter.In(t.zone)
	}
	return change
}

// Latest returns the last tick after one time and up to another, or the zero
// time. It looks back in growing steps, as there may be millions.
func (t Timing) Latest(after, until time.Time) (last time.Time) {
	from := until
	for back := time.Microsecond; last.IsZero() && from.After(after); back *= 2 {
		if from = until.Add(-back); from.Before(after) {
			from = after
		}
		for tick := t.Next(from); !tick.IsZero() && !tick.After(until); tick = t.Next(tick) {
			last = tick
		}
	}
	return last
}
