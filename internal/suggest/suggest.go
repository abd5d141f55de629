// Package suggest finds the word that someone probably meant to type.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint is the next step for someone who typed word where only one of known will do:
// `did you mean "high"?` if one is near, else `use one of: high, low`.
func Hint(word string, known []string) string {
	if near, ok := nearest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(known) == 0 {
		return "none is defined"
	}
	const listed = 20
	if len(known) > listed {
		return "use one of: " + strings.Join(known[:listed], ", ") + ", ..."
	}
	return "use one of: " + strings.Join(known, ", ")
}

// nearest ignores letter case. It allows two edits, which is one swap of neighbours,
// and more in a long word.
func nearest(word string, known []string) (best string, ok bool) {
	word = strings.ToLower(word)
	limit := min(max(2, len(word)/3), len(word)-1, 5)
	for _, candidate := range known {
		if max(len(word)-len(candidate), len(candidate)-len(word)) > limit {
			continue
		}
		if edits := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); edits <= limit {
			best, ok, limit = candidate, true, edits-1
		}
	}
	return best, ok
}
