package sqlqueue_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// hush forgets wake-ups until there has been none for a while.
func (h *holder) hush() {
	for {
		select {
		case <-h.arrived:
		case <-time.After(100 * time.Millisecond):
			return
		}
	}
}

// woken returns the queue of the next wake-up.
func (h *holder) woken() string {
	h.Helper()
	select {
	case queue := <-h.arrived:
		return queue
	case <-time.After(time.Minute):
		h.Fatal("no wake-up came")
		return ""
	}
}

func (h *holder) wantWoken(by func()) {
	h.Helper()
	h.hush()
	by()
	h.woken()
}

// listening returns a worker in another process, once it has begun to listen.
func (r *rig) listening() *holder {
	h := r.elsewhere().live()
	h.woken()
	return h
}

func TestSendWakesAnotherStore(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.listening()
		h.wantWoken(func() { r.send(note("m")) })
		h.wantWoken(func() { // the last of a burst, from a process that then ends
			brief := r.elsewhere()
			brief.send(noteTo("other", "first"))
			brief.send(note("last"))
			r.must(brief.store.Close())
		})
	})
}

func TestReleasedMessageWakesOthers(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.send(note("1"), note("2"))
		h, holder := r.listening(), r.frozen()
		held := holder.take("1", "2")
		h.wantWoken(func() { holder.settle(ending(transport.Release, held[0])...) })
		h.wantWoken(func() { holder.crash() })
	})
}

func TestWakeUpFollowsTheCallersCommit(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		h := r.listening()
		h.nothing()
		tx, _ := r.sendLate(note("m"))
		h.wantWoken(func() { r.must(tx.Commit()) })
		h.one("m")
	})
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	for _, dsn := range []string{testenv.Database(t), testenv.SQLite(t)} {
		application := newRig(t, dsn, sqlqueue.Options{})
		before := goleak.IgnoreCurrent()

		r := application.elsewhere()
		h := r.live()
		together(8, func(int) {
			_, err := r.store.Send(t.Context(), []transport.Message{noteWithKey("m", "k", transport.Ordered)})
			r.ok(err)
		})
		h.one("m")
		h.leave()
		tx, _ := r.sendLate(note("never committed"))
		r.must(r.store.Close())
		r.must(tx.Rollback())
		goleak.VerifyNone(t, before)

		if _, err := r.store.Send(t.Context(), []transport.Message{note("late")}); err == nil {
			t.Error("a closed store took a message")
		}
	}
}
