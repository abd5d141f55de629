package suggest

import "testing"

func TestHint(t *testing.T) {
	known := []string{"high", "limit", "time_limit", "processes"}
	const list = "use one of: high, limit, time_limit, processes"
	for word, want := range map[string]string{
		"hihg":       `did you mean "high"?`,
		"HIGH":       `did you mean "high"?`,
		"time-limit": `did you mean "time_limit"?`,
		"process":    `did you mean "processes"?`,
		"low":        list,
		"":           list,
	} {
		if got := Hint(word, known); got != want {
			t.Errorf("Hint(%q) = %s, want %s", word, got, want)
		}
	}
	if got := Hint("high", nil); got != "none is defined" {
		t.Errorf("with nothing known: %s", got)
	}
}
