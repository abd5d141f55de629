package transporttest

import (
	"bytes"
	"maps"
	"time"

	"github.com/messenger/messenger/transport"
)

func sendGivesAReceiptForEach(f *fixture) {
	receipts := f.send(message(Low, "a"), message(High, "b"), message(Low, "c"))
	ids := map[string]bool{}
	for _, receipt := range receipts {
		if receipt.ID == "" || receipt.Duplicate || ids[receipt.ID] {
			f.Fatalf("the receipts are %+v, want three ids", receipts)
		}
		ids[receipt.ID] = true
	}
	low := f.worker(Low).want("a", "c")
	f.wantSameID(low[0].ID, receipts[0].ID)
	f.wantSameID(f.worker(High).wantOne("b").ID, receipts[1].ID)
	f.wantSameID(low[1].ID, receipts[2].ID)
}

func sendRefusesAllIfOneIsBad(f *fixture) {
	bad := message(High, "bad")
	bad.Body = []byte("\"\x00\"")
	if _, err := f.store.Send(f.Context(), []transport.Message{message(High, "good"), bad}); err == nil {
		f.Error("Send took a body with a NUL byte")
	}
	f.worker(High).wantNothing()
}

func messageArrivesByteForByte(f *fixture) {
	sent := transport.Message{
		Queue: High, Type: "café.order",
		Body:    []byte("{ \"b\":1.50,\r\n\t\"a\" : \"☕ <&> \\u0000 \\\\ ' %s\" , \"a\":2}\n"),
		Headers: map[string]string{"Trace": `a "b" \ ☕`, "Stamp-user": `{"id":7}`, "empty": ""},
	}
	f.send(sent)
	got := f.worker(High).take(1)[0]
	if got.Queue != High || got.Type != sent.Type || !bytes.Equal(got.Body, sent.Body) || !maps.Equal(got.Headers, sent.Headers) {
		f.Errorf("got %q %q %q %q, want %q %q %q %q", got.Queue, got.Type, got.Body, got.Headers, High, sent.Type, sent.Body, sent.Headers)
	}
	if got.Defect != nil || got.Tenure != nil || got.Key != "" {
		f.Errorf("a plain message has the defect %v, tenure %v and key %q", got.Defect, got.Tenure, got.Key)
	}
	if time.Since(got.CreatedAt).Abs() > 2*patience || time.Since(got.DueAt).Abs() > 2*patience {
		f.Errorf("it was created at %s and due at %s, want about now", got.CreatedAt, got.DueAt)
	}
	f.wantUncharged(got)
}

func messageWaitsUntilDue(f *fixture) {
	w, start := f.worker(High), time.Now()
	timed := message(High, "timed")
	timed.DueAt = start.Add(f.moment())
	f.send(delayed(message(High, "never"), time.Hour), delayed(message(High, "delayed"), f.moment()), timed)
	for range 2 {
		if d := w.take(1)[0]; label(d) == "never" {
			f.Fatal("claimed a message that is due in an hour")
		}
		f.wantWaited(start, f.moment())
	}
	w.wantNothing()
}

func deadLetterFromElsewhereKeepsItsRecord(f *fixture) {
	letter := message(Failed, "a")
	letter.Record = record("elsewhere")
	f.send(letter)
	f.wantRecord(f.worker(Failed).wantOne("a").Record, letter.Record)
}

func depthCountsEachQueue(f *fixture) {
	f.send(message(High, "a"), message(Low, "b"), message(Low, "c"))
	f.eventually("the depths of low, failed and high to be 2, 0 and 1", func() bool {
		d := f.depth(Low, Failed, High)
		return d[0].Queue == Low && d[0].Due == 2 && d[1].Queue == Failed && d[1].Due == 0 && d[2].Queue == High && d[2].Due == 1
	})
}

func depthCountsEachState(f *fixture) {
	w := f.worker(High)
	f.send(keyed("running", "k", transport.Ordered))
	w.wantOne("running")
	f.send(keyed("blocked", "k", transport.Ordered), delayed(message(High, "delayed"), time.Hour))
	w.wantNothing()
	f.send(message(High, "due"))
	f.eventually("one message in each state", func() bool {
		d := f.depth(High)[0]
		return d.Due == 1 && d.Delayed == 1 && d.Running == 1 && d.Blocked == 1 && d.Oldest > 0
	})
}

func expiredMessageDoesNotStart(f *fixture) {
	stale, fresh := delayed(message(High, "stale"), f.moment()), delayed(message(High, "fresh"), f.moment())
	stale.TTL, fresh.TTL = f.moment()/2, time.Hour
	f.send(stale, fresh)
	w := f.worker(High)
	w.wantOne("fresh")
	w.wantNothing()
}
