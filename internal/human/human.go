// Package human writes values for people to read. Package units has the exact forms.
package human

import (
	"fmt"
	"strings"
	"time"
)

// Count writes "1 worker" or "2 workers".
func Count[T int | int64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Duration writes a length of time in its two largest units.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// Size writes bytes in whole mebibytes, as in 128M.
func Size(bytes int64) string { return fmt.Sprintf("%.0fM", float64(bytes)/(1<<20)) }

// Line fits a text on one line of at most that many characters. One of several
// lines keeps its last too, where a traceback or a command's stderr has the cause.
func Line(text string, most int) string {
	const gap = "..."
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) <= most {
		return string(line)
	}
	var end []rune
	if lines := strings.Split(strings.TrimSpace(text), "\n"); len(lines) > 1 {
		end = []rune(" " + Line(lines[len(lines)-1], most/2))
	}
	return string(line[:most-len(gap)-len(end)]) + gap + string(end)
}
