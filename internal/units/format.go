package units

import (
	"strconv"
	"strings"
	"time"
)

// FormatDuration is the shortest exact form that [ParseDuration] reads: 1h, not 1h0m0s.
func FormatDuration(d time.Duration) string {
	if d > 0 && d%day == 0 {
		return strconv.FormatInt(int64(d/day), 10) + "d"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// FormatSize is the shortest exact form that [ParseSize] reads.
func FormatSize(bytes int64) string {
	unit := ""
	for _, larger := range []string{"K", "M", "G"} {
		if bytes > 0 && bytes%1024 == 0 {
			bytes, unit = bytes/1024, larger
		}
	}
	return strconv.FormatInt(bytes, 10) + unit
}
