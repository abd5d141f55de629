package consumer

import "time"

// An alarm is the worker's one timer. It goes off at the earliest time asked
// for, and whoever still needs a later one asks again then.
type alarm struct {
	timer *time.Timer
	at    time.Time
}

func newAlarm() alarm { return alarm{timer: time.NewTimer(0), at: time.Now()} }

func (a *alarm) set(at time.Time) {
	a.at = at
	a.timer.Reset(time.Until(at))
}

func (a *alarm) by(at time.Time) {
	if at.Before(a.at) {
		a.set(at)
	}
}

// reached reports whether it is at or past a time, and if not, has the alarm go off by then.
func (a *alarm) reached(now, at time.Time) bool {
	if now.Before(at) {
		a.by(at)
		return false
	}
	return true
}

// passed is reached for a time whose zero means never.
func (a *alarm) passed(now, at time.Time) bool { return !at.IsZero() && a.reached(now, at) }

// earlier returns the earlier of two times, where a zero a means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// A signal wakes one goroutine, once for however many rings.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) ring() {
	select {
	case s <- struct{}{}:
	default:
	}
}
