package alerts_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/alerts"
	"github.com/messenger/messenger/internal/doctor"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
)

var eager = alerts.Timing{Digest: time.Nanosecond, Reminder: time.Nanosecond}

func TestTenThousandDeadLettersMakeAFewDigestsFromManyHosts(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var in inbox
		var stops []func()
		for range 4 {
			stops = append(stops, watch(t, open(t, dsn), alerts.Timing{Digest: time.Second}, in.destination("func")))
		}
		execute(t, dsn, insertDead+`) VALUES ('failed', 'async', '{}', 'first', 'boom')`)
		testenv.Eventually(t, "the first alert", func() bool { return in.total() == 1 })
		for range 10 {
			execute(t, dsn, insertDead+`) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
				SELECT 'failed', 'async', '{}', CASE WHEN i % 4 = 0 THEN 'rare' ELSE 'common' END, 'no order #' || i FROM n`)
		}
		testenv.Eventually(t, "the digests", func() bool { return in.total() >= 10_001 })
		for _, stop := range stops {
			stop()
		}

		byType := map[string]int64{}
		for _, alert := range in.all() {
			for _, group := range alert.Groups {
				byType[group.Type] += group.Count
			}
		}
		if got := fmt.Sprint(byType); got != "map[common:7500 first:1 rare:2500]" || in.total() != 10_001 || len(in.all()) > 7 {
			t.Errorf("%d alerts told of %d letters: %s", len(in.all()), in.total(), got)
		}
	})
}

func TestALateCommitIsToldOfOnceAndSoIsASecondDeath(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var in inbox
		a := open(t, dsn)
		expect := func(want string) {
			t.Helper()
			before := len(in.all())
			for range 2 {
				lookOnce(t, newWatch(a, new(alerts.CrashLoops), eager, in.destination("func")))
			}
			if got := in.all()[before:]; len(got) != 1 || got[0].Count != 1 || got[0].Groups[0].Type != want {
				t.Fatalf("got %+v; want one letter of type %s", got, want)
			}
		}
		execute(t, dsn, insertDead+`) VALUES ('failed', 'async', '{}', 'prompt', 'boom')`)
		expect("prompt")
		for _, kind := range []string{"late", "prompt"} {
			execute(t, dsn, insertDead+`, available_at) VALUES ('failed', 'async', '{}', '`+kind+`', 'boom', AGO)`)
			expect(kind)
		}

		_, err := a.Bus.Dispatch(t.Context(), messenger.Raw{Type: "twice"}, messenger.To("async"))
		must(t, err)
		messenger.HandleRaw(a.Bus, "twice", func(context.Context, *messenger.Envelope) error { return messenger.Permanent(errors.New("no")) })
		for range 2 {
			_, err = a.Consume(t.Context(), nil, app.Limit(1))
			must(t, err)
			expect("twice")
			execute(t, dsn, `UPDATE messenger_messages SET queue_name = 'async', origin = NULL WHERE type = 'twice'`)
		}
	})
}

func TestAnExpiredMessageRaisesAnAlert(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var in inbox
		a := open(t, dsn)
		watch(t, a, eager, in.destination("func"))
		_, err := a.Bus.Dispatch(t.Context(), messenger.Raw{Type: "offer"}, messenger.To("async"), messenger.TTL(time.Millisecond))
		must(t, err)
		testenv.Eventually(t, "the alert", func() bool {
			_, _ = a.Store.Expire(t.Context())
			return in.total() == 1
		})
		if text := in.all()[0].Text; !strings.Contains(text, "expired") {
			t.Errorf("got %q", text)
		}
	})
}

func TestAFailureTransportInAnotherStoreIsWatchedByItsSize(t *testing.T) {
	t.Parallel()
	var in inbox
	a := open(t, testenv.SQLite(t), config.Transport{Name: "failed", DSN: "in-memory://"})
	failed, _ := a.Bus.Transport("failed")
	watch(t, a, eager, in.destination("func"))
	for want := range int64(2) {
		_, err := failed.Store.Send(t.Context(), []transport.Message{{Queue: "failed", Type: "a", Body: []byte("{}")}})
		must(t, err)
		testenv.Eventually(t, "the alert", func() bool { return in.total() == want+1 })
	}
}

func TestAFailingAlertIsRetriedAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var sound, flaky inbox
		var mended atomic.Bool
		broken := flaky.destination("webhook")
		deliver := broken.Handle
		broken.Handle = func(ctx context.Context, e *messenger.Envelope) error {
			if !mended.Load() {
				return messenger.Permanent(errors.New("404"))
			}
			return deliver(ctx, e)
		}
		a := open(t, dsn)
		stop := watch(t, a, eager, broken, sound.destination("mail"))
		execute(t, dsn, insertDead+`) VALUES ('failed', 'async', '{}', 'a', 'boom')`)
		testenv.Eventually(t, "doctor's word on the failure", func() bool {
			return strings.Contains(fmt.Sprint(doctor.New(a.Bus, a.Store).Quick(t.Context(), ops.Stats{})), "alerts by webhook are not going out")
		})
		stats, err := ops.New(a.Bus, a.Store).Stats(t.Context())
		if must(t, err); len(stats.Transports) != 2 || stats.Transports.Named("failed").Count != 1 {
			t.Errorf("stats has %s", encode(stats))
		}
		stop()

		mended.Store(true)
		stop = watch(t, open(t, dsn), eager, broken, sound.destination("mail"))
		testenv.Eventually(t, "another host's delivery", func() bool { return flaky.total() == 1 })
		if stop(); len(sound.all()) != 1 || len(flaky.all()) != 1 {
			t.Errorf("got %+v and %+v; want one each", sound.all(), flaky.all())
		}
	})
}

func TestAHangingAlertIsNoWorkerAndDoesNotHoldTheProcess(t *testing.T) {
	t.Parallel()
	dsn, called := testenv.SQLite(t), make(chan struct{})
	a := open(t, dsn)
	execute(t, dsn, insertDead+`) VALUES ('failed', 'async', '{}', 'a', 'boom')`)
	stop := watch(t, a, alerts.Timing{Farewell: 50 * time.Millisecond}, alerts.Destination{
		Name: "func", DeadLetters: true, Format: alerts.AsJSON,
		Handle: func(context.Context, *messenger.Envelope) error {
			close(called)
			select {}
		},
	})
	<-called
	if workers, err := a.Store.Workers(t.Context()); err != nil || len(workers) > 0 {
		t.Errorf("got %+v, %v; want no workers", workers, err)
	}
	stop()
}

// Fault 29: the alerts say that nobody consumes a transport.
func TestAnOldMessageIsToldOfOnceUntilTheReminder(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var impatient, patient inbox
		soon, late := impatient.destination("soon"), patient.destination("late")
		soon.OlderThan, late.OlderThan, soon.DeadLetters, late.DeadLetters = 30*time.Second, time.Hour, false, false
		apps := []*app.App{open(t, dsn), open(t, dsn), open(t, dsn)}
		execute(t, dsn, `INSERT INTO messenger_messages (queue_name, type, body, available_at) VALUES ('async', 'a', '{}', AGO), ('failed', 'a', '{}', AGO)`)
		for range 2 {
			var watches []*alerts.Watch
			for _, a := range apps {
				watches = append(watches, newWatch(a, new(alerts.CrashLoops), alerts.Timing{}, soon, late))
			}
			lookOnce(t, watches...)
		}
		got := impatient.all()
		if len(got) != 1 || got[0].Transport != "async" || got[0].OldestSeconds < 59 || !strings.Contains(got[0].Text, "no worker consumes") {
			t.Fatalf("got %+v", got)
		}
		lookOnce(t, newWatch(apps[0], new(alerts.CrashLoops), eager, soon, late))
		if len(impatient.all()) != 2 || len(patient.all()) != 0 {
			t.Errorf("got %+v and %+v; want a reminder, and nothing", impatient.all(), patient.all())
		}
	})
}

func TestAPoolThatCrashesOnManyHostsRaisesOneAlert(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var in inbox
		var watches []*alerts.Watch
		for range 3 {
			crashes := new(alerts.CrashLoops)
			crashes.Report("main", "exit status 3")
			watches = append(watches, newWatch(open(t, dsn), crashes, alerts.Timing{}, in.destination("func")))
		}
		lookOnce(t, watches...)
		if got := in.all(); len(got) != 1 || got[0].Event != "crash_loop" || got[0].Pool != "main" || got[0].Cause != "exit status 3" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAShortRunTellsAGoFunctionBeforeItReturns(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		var in inbox
		a := open(t, dsn)
		a.OnAlert(in.take)
		messenger.HandleRaw(a.Bus, "a", func(context.Context, *messenger.Envelope) error { return messenger.Permanent(errors.New("one\ntwo")) })
		_, err := messenger.DispatchAll(t.Context(), a.Bus, []messenger.Raw{{Type: "a"}, {Type: "a"}}, messenger.To("async"))
		must(t, err)
		result, err := a.Consume(t.Context(), nil, app.Limit(1))
		if must(t, err); result.Received != 1 || in.total() != 1 || !strings.Contains(in.all()[0].Text, "one two") {
			t.Errorf("got %+v after %+v", in.all(), result)
		}
	})
}

func TestAnAlertQuotesTheEndOfATraceback(t *testing.T) {
	t.Parallel()
	var in inbox
	a := open(t, testenv.SQLite(t))
	a.OnAlert(in.take)
	traceback := errors.New("Traceback:\n" + strings.Repeat("  File resize.py, in resize\n", 25) + "KeyError:\x1bwidth")
	messenger.HandleRaw(a.Bus, "a", func(context.Context, *messenger.Envelope) error { return messenger.Permanent(traceback) })
	_, err := a.Bus.Dispatch(t.Context(), messenger.Raw{Type: "a"}, messenger.To("async"))
	must(t, err)
	_, err = a.Consume(t.Context(), nil, app.Limit(1))
	if must(t, err); in.total() != 1 || !strings.Contains(in.all()[0].Text, "... KeyError: width\n") {
		t.Errorf("got %+v", in.all())
	}
}

func TestSlackIsGivenNoMarkup(t *testing.T) {
	t.Parallel()
	var got struct {
		Text, Cause string
		Mrkdwn      *bool
	}
	must(t, json.Unmarshal(alerts.AsWebhook(alerts.Alert{Text: "<!channel> & co", Cause: "<b>"}), &got))
	if got.Text != "&lt;!channel&gt; &amp; co" || got.Cause != "<b>" || got.Mrkdwn == nil || *got.Mrkdwn {
		t.Errorf("got %+v", got)
	}
}

func encode(stats ops.Stats) []byte {
	data, _ := json.Marshal(stats)
	return data
}
