package consumer

import "time"

// keyedClaim is the most that a claim of mostly keyed messages asks for. The
// larger a claim, the more of it are successors that the store has to park.
const keyedClaim = 500

// A keyWindow paces claims while a store gives mostly keyed messages that are
// quick to handle. A claim made before those are settled would find little but
// their keys' successors.
type keyWindow struct {
	active    bool
	unsettled int
	// ahead is how many may still be unsettled at the next claim. After a full
	// claim there are keys to spare, so its settle and the next claim overlap.
	ahead int
	until time.Time // when to stop waiting
}

func (w *keyWindow) claimed(now time.Time, h haul, full, quick bool) {
	if h.keyed <= len(h.tasks)/2 || !quick {
		*w = keyWindow{}
		return
	}
	w.active, w.until = true, now.Add(maxIdle)
	w.unsettled = min(w.unsettled, w.ahead) + h.keyed
	if w.ahead = 0; full {
		w.ahead = h.keyed
	}
}

func (w *keyWindow) settled()     { w.unsettled = max(w.unsettled-1, 0) }
func (w *keyWindow) closed() bool { return w.unsettled > w.ahead }

func (w *keyWindow) fit(count int) int {
	if w.active {
		return min(count, keyedClaim)
	}
	return count
}
