package handlers

import (
	"cmp"
	"slices"
	"strings"
)

// newRedactor hides secrets in text that a server wrote, which may repeat what it was sent.
func newRedactor(secrets ...string) *strings.Replacer {
	// Longest first, so that one secret inside another does not leave the rest showing.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if secret != "" {
			pairs = append(pairs, secret, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...)
}
