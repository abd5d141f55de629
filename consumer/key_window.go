package consumer

import "time"

const (
	// The larger a claim of keyed messages, the more of it are successors that the store has to park.
	widestWindow = 1000
	// Under narrowestWindow a second round trip costs more than parking does.
	narrowestWindow = 256
	// widenAfter is how many full claims it takes to try a narrowed window at its widest again.
	widenAfter = 100
)

// A keyWindow paces claims while a store gives mostly keyed messages that are
// quick to handle. Only one message of each key can be held, so a claim made
// before those are settled may find little but their successors.
//
// While there are keys enough, the window is claimed by halves, and one's settle
// overlaps the other's claim. A claim that falls short narrows it to the keys that there are.
type keyWindow struct {
	size      int // zero unless the messages are mostly keyed and quick
	unsettled int
	ahead     int       // how many may still be unsettled at the next claim
	until     time.Time // when to stop waiting for the rest

	fullClaims int // in a row
	lastHeld   int // what was unsettled after the last claim
}

func (w *keyWindow) claimed(now time.Time, h haul, full, quick bool) {
	if h.keyed <= len(h.tasks)/2 || !quick {
		*w = keyWindow{}
		return
	}
	w.unsettled, w.until = min(w.unsettled, w.ahead)+h.keyed, now.Add(maxIdle)
	if w.ahead = 0; full {
		w.ahead = h.keyed
		w.fullClaims++
	}
	switch keys := max(w.unsettled, w.lastHeld); {
	case w.size == 0, w.fullClaims == widenAfter, !full && keys < narrowestWindow:
		w.size, w.fullClaims = widestWindow, 0
	case !full:
		w.size, w.fullClaims = min(keys, widestWindow), 0
	}
	w.lastHeld = w.unsettled
}

func (w *keyWindow) settled()     { w.unsettled = max(w.unsettled-1, 0) }
func (w *keyWindow) closed() bool { return w.unsettled > w.ahead }

func (w *keyWindow) fit(count int) int {
	if w.size > 0 {
		return min(count, w.size/2)
	}
	return count
}
