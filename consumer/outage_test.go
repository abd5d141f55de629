package consumer_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
)

// Fault 43: a store that is down for minutes, from the start, is sat out.
func TestOutageIsSatOut(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("high", 1, 0)
		r.first.set(quirks{claimErr: errDown})
		var troubles []string
		w := r.start(consumer.Options{StopWhenEmpty: true, Hooks: consumer.Hooks{Trouble: func(text string) { troubles = append(troubles, text) }}})
		time.Sleep(150 * time.Second)
		if claims, _ := r.first.calls(); len(claims) < 150 || len(claims) > 160 {
			r.Errorf("made %d claims in 150 s, want about one a second", len(claims))
		}
		r.first.set(quirks{})
		w.wantStop(consumer.Empty).between(150*time.Second, 151*time.Second)

		r.wantStarts("high0")
		r.wantLogged(3, "cannot claim messages")
		r.wantLogged(1, "can claim messages again")
		if !slices.Equal(troubles, []string{"cannot claim messages: connection refused", ""}) {
			r.Errorf("the troubles were %q", troubles)
		}
	})
}

func TestOneStoreAwayDoesNotBlockAnother(t *testing.T) {
	for _, away := range []quirks{{claimErr: errDown}, {claimErr: errDown, roundTrip: 10 * time.Second}} {
		for _, transports := range [][]consumer.Transport{nil, threeToOne} {
			bubble(t, func(r *rig) {
				r.first.set(away)
				r.fill("low", 3000, 10*ms)
				r.start(consumer.Options{Transports: transports, Limit: 3000}).wantStop(consumer.MessageLimit).between(30*time.Second, 31*time.Second)
			}, twoStores)
		}
	}
}

// Fault 48: what ran during an outage is settled after it, and runs once.
func TestSettlesAreRepeatedAndHoldUpClaims(t *testing.T) {
	bubble(t, func(r *rig) {
		names := r.fill("high", 500, ms)
		w := r.start(consumer.Options{StopWhenEmpty: true})
		time.Sleep(100 * ms)
		r.first.set(quirks{settleErr: errDown})
		time.Sleep(time.Minute)
		if started := len(r.starts()); started > 120 {
			r.Errorf("started %d messages, though none since the 100th could be settled", started)
		}
		r.first.set(quirks{})
		w.wantStop(consumer.Empty)
		r.wantStarts(names...)
	})
}

func TestInterruptDuringAnOutageDoesNotWaitForEver(t *testing.T) {
	bubble(t, func(r *rig) {
		r.fill("high", 1, 0)
		r.first.set(quirks{settleErr: errDown})
		w := r.start(consumer.Options{Grace: time.Second})
		synctest.Wait()
		w.interrupt()
		w.wantStop(consumer.Interrupted).between(time.Second, 5*time.Second)
		r.wantLogged(1, "could not settle in time")
	})
}

func TestRefusedSettleIsLoggedAndTheWorkerGoesOn(t *testing.T) {
	bubble(t, func(r *rig) {
		r.first.set(quirks{refuse: true})
		r.act = func(context.Context, job) error {
			time.Sleep(time.Second)
			return messenger.Permanent(errDown)
		}
		r.fill("high", 2, 0)
		r.drain(consumer.Options{})
		r.wantLogged(2, `level=WARN msg="settle refused`)
		if slices.Contains(r.kinds(), messenger.MessageDead) {
			r.Error("a dead letter that the store refused was announced")
		}
	})
}

func TestDeadLetterMovesToAnotherStoreOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		r.act = func(_ context.Context, j job) error {
			if j.Name == "bad" {
				return messenger.Permanent(errDown)
			}
			return nil
		}
		r.send("low", job{Name: "bad"}, messenger.InOrder("k"), messenger.TTL(time.Hour), messenger.Header("Trace", "1"))
		r.fill("low", 10, 0)
		r.first.set(quirks{sendErr: errDown})
		w := r.start(consumer.Options{Transports: []consumer.Transport{{Name: "low"}}, StopWhenEmpty: true})
		time.Sleep(time.Second)
		r.only(r.second, "low") // the others were settled meanwhile

		r.second.set(quirks{settleErr: errDown})
		r.first.set(quirks{})
		time.Sleep(10 * time.Second)
		r.second.set(quirks{})
		w.wantStop(consumer.Empty)

		r.wantLeft(r.second, "low", 0)
		letter := r.only(r.first, "failed")
		if letter.Origin != "low" || letter.Failures != 1 || letter.Key != "" || letter.TTL != 0 || letter.Headers["Trace"] != "1" {
			r.Errorf("the dead letter is %+v", letter)
		}
		r.wantLogged(1, `msg="dead letter"`)
	}, twoStores)
}
