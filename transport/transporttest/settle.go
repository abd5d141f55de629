package transporttest

import (
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

func doneAndCancelRemove(f *fixture) {
	f.send(message(High, "a"), message(High, "b"))
	w := f.worker(High)
	got := w.want("a", "b")
	w.settle(done(got[0]), cancel(got[1]))
	w.stop()
	f.worker(High, Failed).wantNothing()
}

func releaseCostsNothing(f *fixture) {
	f.send(message(High, "a"))
	w := f.worker(High)
	first := w.wantOne("a")
	w.settle(release(first))
	again := w.wantOne("a")
	f.wantUncharged(again)
	f.wantSameID(again.ID, first.ID)
}

func releaseKeepsPlaceAndHandled(f *fixture) {
	f.send(message(High, "a"), message(High, "b"))
	w := f.worker(High)
	partly := release(w.wantOne("a"))
	partly.Record.Handled = []string{"first"}
	w.settle(partly)
	f.wantRecord(f.worker(High).want("a", "b")[0].Record, partly.Record)
}

func retryWaitsAndKeepsTheRecord(f *fixture) {
	sent := message(High, "a")
	sent.Headers = map[string]string{"Trace": "1"}
	f.send(sent)
	w := f.worker(High)
	first := w.wantOne("a")
	start := time.Now()
	w.settle(retry(first, f.moment()))

	again := w.wantOne("a")
	f.wantWaited(start, f.moment())
	f.wantRecord(again.Record, record(""))
	f.wantSameID(again.ID, first.ID)
	if again.Headers["Trace"] != "1" || again.Crashes != 0 {
		f.Errorf("the retry has the headers %q and %d crashes", again.Headers, again.Crashes)
	}
}

func deadMovesWithTheRecord(f *fixture) {
	f.send(message(High, "a"))
	w := f.worker(High)
	d := w.wantOne("a")
	w.settle(dead(d))
	w.wantNothing()

	letter := f.worker(Failed).wantOne("a")
	f.wantRecord(letter.Record, record(High))
	f.wantSameID(letter.ID, d.ID)
	if letter.Queue != Failed || letter.Type != d.Type {
		f.Errorf("the dead letter is a %q in %q", letter.Type, letter.Queue)
	}
}

func repeatedSettleDoesNoHarm(f *fixture) {
	f.send(message(High, "done"), message(High, "retried"), message(High, "dead"))
	w := f.worker(High)
	got := w.want("done", "retried", "dead")
	settlements := []transport.Settlement{done(got[0]), retry(got[1], 0), dead(got[2])}
	w.settle(settlements...)
	_, err := w.lease.Settle(f.Context(), settlements)
	f.must(err)

	w.wantOne("retried")
	w.wantNothing()
	undertaker := f.worker(Failed)
	undertaker.wantOne("dead")
	undertaker.wantNothing()
}

func onlyTheHolderSettles(f *fixture) {
	f.send(message(High, "a"))
	w := f.worker(High)
	stale := w.wantOne("a")
	w.settle(release(stale))
	holder := f.worker(High)
	held := holder.wantOne("a")

	for _, late := range []transport.Settlement{done(stale), retry(stale, 0), dead(stale), cancel(stale)} {
		settled, err := w.lease.Settle(f.Context(), []transport.Settlement{late})
		f.must(err)
		if !slices.Equal(settled.Refused, []*transport.Delivery{stale}) {
			f.Errorf("a late settlement with action %d was not refused", late.Action)
		}
	}
	holder.settle(release(held))
	f.wantUncharged(holder.wantOne("a"))
}

func holdStopsOneQueue(f *fixture) {
	f.send(message(High, "a"), message(High, "b"), message(Low, "c"))
	w := f.worker(High, Low)
	throttled := retry(w.wantOne("a"), time.Hour)
	throttled.Hold = time.Hour
	w.settle(throttled)
	w.wantOne("c")
	f.worker(High).wantNothing()
}
