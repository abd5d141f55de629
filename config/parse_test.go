package config

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func assertParses[T comparable](t *testing.T, parse parser[T], good map[string]T, bad ...string) {
	t.Helper()
	for s, want := range good {
		if got, err := parse(s); err != nil || got != want {
			t.Errorf("%q = %v, %v; want %v", s, got, err, want)
		}
	}
	for _, s := range bad {
		if got, err := parse(s); err == nil {
			t.Errorf("%q = %v; want an error", s, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	assertParses(t, ParseDuration, map[string]time.Duration{
		"0": 0, "250ms": 250 * time.Millisecond, "10 s": 10 * time.Second, "1h30m": 90 * time.Minute, "1.5H": 90 * time.Minute,
		" 1 hour 30 min ": 90 * time.Minute, "2d": 48 * time.Hour, "1w": 168 * time.Hour,
	}, "", "10", "-1s", "1h30", "1,5h", "h", "1 month", "999999999999d")
}

func TestParseSeconds(t *testing.T) {
	assertParses(t, ParseSeconds, map[string]time.Duration{"3600": time.Hour, "0.1": 100 * time.Millisecond, "1h": time.Hour}, "", "-1", "soon")
}

func TestParseSize(t *testing.T) {
	const size = 128 << 20
	assertParses(t, ParseSize, map[string]int64{
		"128M": size, "128MB": size, "128MiB": size, "128m": size, "128 Mi": size, "0.125G": size, "512": 512,
	}, "", "M", "-1M", "12X", "1,5G", "1e30G", "nan m")
}

func TestParseRate(t *testing.T) {
	assertParses(t, ParseRate, map[string]Rate{
		"50/s": {50, time.Second, 1}, "100 / Min": {100, time.Minute, 1}, "5/10s": {5, 10 * time.Second, 1},
	}, "", "50", "0/s", "5/0s", "0.5/s", "5/x")
}

func TestParseShares(t *testing.T) {
	for words, want := range map[string][]Share{
		"high low":   {{"high", 0}, {"low", 0}},
		"high:3 low": {{"high", 3}, {"low", 1}},
	} {
		if got, err := ParseShares(strings.Fields(words)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q = %v, %v; want %v", words, got, err, want)
		}
	}
	for _, word := range []string{"high:", "high:0", "high:-1", "high:x"} {
		if _, err := ParseShares([]string{word}); err == nil {
			t.Errorf("%q was accepted", word)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1h30m", "1.5 days", "128MiB", "5/10s", "high:3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if d, err := ParseSeconds(s); err == nil && (d < 0 || (must(ParseDuration(d.String()))-d).Abs() > time.Microsecond) {
			t.Errorf("ParseSeconds(%q) = %v", s, d)
		}
		if size, err := ParseSize(s); err == nil && size < 0 {
			t.Errorf("ParseSize(%q) = %v", s, size)
		}
		if rate, err := ParseRate(s); err == nil && (rate.Limit < 1 || rate.Interval < 1) {
			t.Errorf("ParseRate(%q) = %v", s, rate)
		}
		if shares, err := ParseShares([]string{s}); err == nil && !slices.Equal(must(ParseShares([]string{shares[0].String()})), shares) {
			t.Errorf("ParseShares(%q) = %v", s, shares)
		}
	})
}
