package human

import "testing"

func TestALineKeepsTheStartOfATextAndOfItsLastLine(t *testing.T) {
	for text, want := range map[string]string{
		"it fits,\n  on two lines\n":                                      "it fits, on two lines",
		"the café has no table for a party of nine\n":                     "the café has no table for a party of ...",
		"exit 1: Traceback:\n  File \"a.py\", line 9\nKeyError: 'café'\n": "exit 1: Traceback: F... KeyError: 'café'",
		"exit 1: Traceback:\nValueError: a width cannot be negative":      "exit 1: Tracebac... ValueError: a wid...",
	} {
		if got := Line(text, 40); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
