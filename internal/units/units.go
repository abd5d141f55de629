// Package units reads durations, sizes, rates and counts as people write them.
//
// Its errors never repeat their input, which may have come from a secret. The
// caller names the flag or the line.
package units

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

const day = 24 * time.Hour

var (
	bareNumber   = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)
	durationPart = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(\pL+)\s*`)
	maybeMonths  = regexp.MustCompile(`^[\d.\s]+M\s*$`)
	groupedCount = regexp.MustCompile(`^\d{1,3}(_\d{3})+$`)

	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}

	errNotDuration = errors.New("not a duration; write one such as 500ms, 30s, 1h30m or 2d")
)

// ParseDuration reads a length of time such as 500ms, 1h30m, 1.5h, "10 s" or "2 days".
// Only 0 needs no unit. A day is 24 hours.
func ParseDuration(s string) (time.Duration, error) {
	if maybeMonths.MatchString(s) {
		return 0, errors.New("a capital M could be minutes or months; write m for minutes, or days as in 30d")
	}
	s = strings.ToLower(strings.TrimSpace(s))
	switch {
	case s == "0":
		return 0, nil
	case s == "":
		return 0, errNotDuration
	case s[0] == '-':
		return 0, errors.New("a duration cannot be negative; write one such as 30s")
	case bareNumber.MatchString(s):
		return 0, errors.New("a duration needs its unit; add ms, s, m, h or d")
	}
	var nanoseconds float64
	for s != "" {
		part := durationPart.FindStringSubmatch(s)
		if part == nil || durationUnits[part[2]] == 0 {
			return 0, errNotDuration
		}
		amount, _ := strconv.ParseFloat(part[1], 64) // fails only as +Inf, which is refused below
		nanoseconds += amount * float64(durationUnits[part[2]])
		s = s[len(part[0]):]
	}
	if nanoseconds > float64(100*365*day) {
		return 0, errors.New("a duration can be 100 years at most; write a shorter one")
	}
	return time.Duration(math.Round(nanoseconds)), nil
}

// ParseSeconds is ParseDuration, but takes a bare number as seconds.
func ParseSeconds(s string) (time.Duration, error) { return parseDurationIn("s", s) }

// ParseMilliseconds is ParseDuration, but takes a bare number as milliseconds.
func ParseMilliseconds(s string) (time.Duration, error) { return parseDurationIn("ms", s) }

func parseDurationIn(unit, s string) (time.Duration, error) {
	if s = strings.TrimSpace(s); bareNumber.MatchString(s) {
		s += unit
	}
	return ParseDuration(s)
}

// ParseSize reads a number of bytes in powers of 1024: 128M, 128MB, 128MiB, 128Mi and 128m are the same.
func ParseSize(s string) (int64, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	if strings.HasSuffix(s, "i") {
		s += "b"
	}
	size, err := units.RAMInBytes(s)
	if err != nil || size < 0 || size > units.PiB {
		return 0, errors.New("not a size; write one such as 512K, 128M or 1.5G")
	}
	return size, nil
}

// ParseRate reads a rate such as 50/s, 100/min or 5/10s.
func ParseRate(s string) (limit int, interval time.Duration, err error) {
	count, per, _ := strings.Cut(strings.ToLower(s), "/")
	if per = strings.TrimSpace(per); durationUnits[per] != 0 {
		per = "1" + per
	}
	limit, countErr := ParseCount(count)
	interval, perErr := ParseDuration(per)
	if countErr != nil || perErr != nil || limit == 0 || interval == 0 {
		return 0, 0, errors.New("not a rate; write a whole number per interval, such as 50/s, 100/m or 5/10s")
	}
	return limit, interval, nil
}

// ParseCount reads a whole number from 0 up, such as 5000 or 100_000.
func ParseCount(s string) (int, error) {
	if s = strings.TrimSpace(s); groupedCount.MatchString(s) {
		s = strings.ReplaceAll(s, "_", "")
	}
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil || n < 0 {
		return 0, errors.New("not a whole number from 0 to 2147483647; write digits only")
	}
	return int(n), nil
}
