package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/messenger/messenger/internal/human"
)

func digits[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// fromNow writes "5m00s ago" or "in 5m00s".
func fromNow(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case time.Until(t) > 0:
		return "in " + human.Duration(time.Until(t))
	}
	return human.Duration(time.Since(t)) + " ago"
}

// inFull writes a time in the local zone, and how far it is from now.
func inFull(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", t.Local().Format("2006-01-02 15:04:05 MST"), fromNow(t))
}
