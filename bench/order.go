package main

import (
	"runtime"
	"sync/atomic"
)

// A referee watches one process handle keyed messages, which were dealt out to the keys in turn.
type referee struct {
	finished   []atomic.Int64 // by key
	violations atomic.Int64
}

// watch counts a message that starts before all earlier ones of its key have
// finished, or after a later one. It yields, so that an overlap has its chance.
func (r *referee) watch(m message) {
	number := m.Number - firstNumber
	finished, earlier := &r.finished[number%len(r.finished)], int64(number/len(r.finished))
	before := finished.Load()
	runtime.Gosched()
	if after := finished.Add(1); before != earlier || after != earlier+1 {
		r.violations.Add(1)
	}
}
