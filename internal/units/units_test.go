package units

import (
	"testing"
	"time"
)

type rate struct {
	limit    int
	interval time.Duration
}

func parseRate(s string) (rate, error) {
	limit, interval, err := ParseRate(s)
	return rate{limit, interval}, err
}

func assertParses[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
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
		" 1 hour 30 min ": 90 * time.Minute, "2d": 48 * time.Hour, "1w": 168 * time.Hour, "1H30M": 90 * time.Minute,
	}, "", "10", "-1s", "1h30", "1,5h", "h", "1 month", "1M", "999999999999d")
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
	assertParses(t, parseRate, map[string]rate{
		"50/s": {50, time.Second}, "100 / Min": {100, time.Minute}, "5/10s": {5, 10 * time.Second},
	}, "", "50", "0/s", "5/0s", "0.5/s", "5/x")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1h30m", "1.5 days", "128MiB", "5/10s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if d, err := ParseSeconds(s); err == nil {
			if again, err := ParseDuration(d.String()); err != nil || (again-d).Abs() > time.Microsecond {
				t.Errorf("ParseSeconds(%q) = %v", s, d)
			}
		}
		if size, err := ParseSize(s); err == nil && size < 0 {
			t.Errorf("ParseSize(%q) = %v", s, size)
		}
		if rate, err := parseRate(s); err == nil && (rate.limit < 1 || rate.interval < 1) {
			t.Errorf("parseRate(%q) = %v", s, rate)
		}
	})
}

func TestFormatsReadBack(t *testing.T) {
	for _, text := range []string{"100ms", "1.5s", "10m", "1h", "1h30m", "1h0m5s", "2d"} {
		if d, _ := ParseDuration(text); FormatDuration(d) != text {
			t.Errorf("%s came back as %s", text, FormatDuration(d))
		}
	}
	for _, text := range []string{"1000", "512K", "128M", "1536M", "2G"} {
		if size, _ := ParseSize(text); FormatSize(size) != text {
			t.Errorf("%s came back as %s", text, FormatSize(size))
		}
	}
}
