package config

import (
	"slices"
	"strings"
	"testing"
)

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

func FuzzParseShares(f *testing.F) {
	for _, seed := range []string{"high", "high:3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if shares, err := ParseShares([]string{s}); err == nil && !slices.Equal(must(ParseShares([]string{shares[0].String()})), shares) {
			t.Errorf("ParseShares(%q) = %v", s, shares)
		}
	})
}
