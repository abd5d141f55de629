package transporttest

import (
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

func orderedRunsOneAtATime(f *fixture) {
	f.send(keyed("a1", "a", transport.Ordered), keyed("a2", "a", transport.Ordered),
		keyed("a3", "a", transport.Ordered), keyed("b1", "b", transport.Ordered))
	w, other := f.worker(High), f.worker(High)
	a1 := w.want("a1", "b1")[0]
	if a1.Key != "a" || a1.KeyMode != transport.Ordered || a1.Tenure == nil || a1.Tenure.Err() != nil {
		f.Errorf("got the key %q, mode %q and tenure %v", a1.Key, a1.KeyMode, a1.Tenure)
	}
	other.wantNothing()
	w.settle(done(a1))
	a2 := other.wantOne("a2")
	w.wantNothing()
	other.settle(done(a2))
	w.wantOne("a3")
}

func orderedWaitsForARetry(f *fixture) {
	f.send(keyed("1", "k", transport.Ordered), keyed("2", "k", transport.Ordered))
	w := f.worker(High)
	w.settle(retry(w.wantOne("1"), f.moment()))
	w.settle(release(w.wantOne("1")))
	w.settle(done(w.wantOne("1")))
	f.wantUncharged(w.wantOne("2"))
}

func deadAndCancelFreeTheKey(f *fixture) {
	f.send(keyed("1", "k", transport.Ordered), keyed("2", "k", transport.Ordered), keyed("3", "k", transport.Ordered))
	w := f.worker(High)
	w.settle(dead(w.wantOne("1")))
	w.settle(cancel(w.wantOne("2")))
	w.wantOne("3")
}

// Fault 49: both copies of a message routed to two transports run, in each key mode.
func keyIsScopedToItsQueue(f *fixture) {
	high, low := f.worker(High), f.worker(Low)
	for _, mode := range []transport.KeyMode{transport.Ordered, transport.Latest, transport.Unique} {
		first := keyed("copy", string(mode), mode)
		second := first
		second.Queue = Low
		f.send(first, second)
		high.wantOne("copy")
		low.wantOne("copy")
	}
}

// Fault 21: of the versions that arrive during a run, only the last follows it.
func latestReplacesThoseNotRunning(f *fixture) {
	f.send(keyed("v1", "k", transport.Latest))
	w := f.worker(High)
	v1 := w.wantOne("v1")
	v2 := f.send(keyed("v2", "k", transport.Latest), keyed("v3", "k", transport.Latest))[0]
	w.wantNothing()
	w.settle(done(v1))
	w.settle(done(w.wantOne("v3")))
	w.wantNothing()

	if want := []transport.Superseded{{ID: v2.ID, Queue: High, Type: v1.Type, Key: "k"}}; !slices.Equal(w.superseded, want) {
		f.Errorf("superseded %+v, want %+v", w.superseded, want)
	}
}

// Fault 23: a version that comes back does not run once a newer one waits.
func latestReplacesOneThatComesBack(f *fixture) {
	w := f.worker(High)
	inAnHour := func(d *transport.Delivery) transport.Settlement { return retry(d, time.Hour) }
	for _, comeBack := range []func(*transport.Delivery) transport.Settlement{release, inAnHour} {
		f.send(keyed("v1", "k", transport.Latest))
		v1 := w.wantOne("v1")
		f.send(keyed("v2", "k", transport.Latest))
		w.settle(comeBack(v1))
		w.settle(done(w.wantOne("v2")))
		w.wantNothing()
	}
}

func latestLeavesOtherTypes(f *fixture) {
	other := keyed("other", "k", transport.Latest)
	other.Type = "test.other"
	f.send(other, keyed("v1", "k", transport.Latest))
	w := f.worker(High)
	first := w.wantOne("other")
	w.wantNothing()
	w.settle(done(first))
	w.wantOne("v1")
}

func uniqueDropsUntilDoneOrDead(f *fixture) {
	w := f.worker(High)
	m := keyed("a", "k", transport.Unique)
	dropped := transport.Receipt{Duplicate: true}
	for _, end := range []func(*transport.Delivery) transport.Settlement{done, dead, cancel} {
		if receipts := f.send(m, m); receipts[0].Duplicate || receipts[1] != dropped {
			f.Fatalf("the receipts are %+v, want only the second dropped", receipts)
		}
		d := w.wantOne("a")
		if f.send(m)[0] != dropped {
			f.Fatal("a duplicate of a running message was stored")
		}
		w.settle(end(d))
	}
	other := m
	other.Type = "test.other"
	if slices.Contains(f.send(m, other), dropped) {
		f.Error("a message of another type was dropped")
	}
}
