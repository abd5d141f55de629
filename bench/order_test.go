package main

import (
	"sync/atomic"
	"testing"
)

func TestRefereeCountsMessagesOutOfTurn(t *testing.T) {
	for _, test := range []struct {
		name    string
		numbers []int // over two keys
		want    int64
	}{
		{"in order", []int{0, 1, 2, 3}, 0},
		{"one key ahead of the other", []int{1, 3, 0, 2}, 0},
		{"swapped", []int{2, 1, 0, 3}, 2},
		{"repeated", []int{0, 0}, 1},
	} {
		r := referee{finished: make([]atomic.Int64, 2)}
		for _, number := range test.numbers {
			r.watch(message{Number: firstNumber + number})
		}
		if got := r.violations.Load(); got != test.want {
			t.Errorf("%s: %d violations, want %d", test.name, got, test.want)
		}
	}
}
