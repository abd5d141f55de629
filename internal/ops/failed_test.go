package ops_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

var everyLetter = ops.Choice{All: true}

func (s *system) choose(c ops.Choice) *ops.Selection {
	s.Helper()
	selection, err := s.Select(s.Context(), c)
	s.must(err)
	return selection
}

// wantRetried checks how many moved, and each reason to skip with its count.
func (s *system) wantRetried(c ops.Choice, r ops.Retry, retried int64, skipped ...string) {
	s.Helper()
	tally, err := s.choose(c).Retry(s.Context(), r)
	s.must(err)
	var reasons []string
	for _, group := range tally.Skipped {
		reasons = append(reasons, fmt.Sprint(group.Reason, " ", group.Count))
	}
	if tally.Retried != retried || !slices.Equal(reasons, skipped) {
		s.Fatalf("retried %d and skipped %q, want %d and %q", tally.Retried, reasons, retried, skipped)
	}
}

// Fault 16: many dead letters of three types, of which one is retried.
func TestRetryMovesOnlyTheChosenTypeInBatches(t *testing.T) {
	eachSystem(t, func(s *system) {
		s.fill(4500, "queue_name, origin, type, failures, last_error", `'q_failed', 'q_high', 't' || (i % 3), 13, 'no'`)
		s.fill(30, "queue_name, origin, type, failures, last_error", `'q_failed_low', 'q_low', 't1', 13, 'no'`)
		choice := ops.Choice{Filter: sqlqueue.Filter{Type: "t1"}}
		s.wantRetried(choice, ops.Retry{Run: ops.Run{DryRun: true}}, 1530)

		var progress []int64
		s.wantRetried(choice, ops.Retry{Run: ops.Run{Progress: func(t *ops.Tally) { progress = append(progress, t.Done()) }}}, 1530)
		if !slices.Equal(progress, []int64{1000, 1530}) || s.stats("high").Count != 1500 || s.stats("low").Count != 30 {
			s.Errorf("the progress was %v, and high is %+v", progress, s.stats("high"))
		}
		if d := s.consume("q_high").take(1)[0]; d.Type != "t1" || d.Failures != 0 {
			s.Errorf("the first is %+v", d)
		}
		stats, err := s.DeadStats(s.Context(), ops.Query{Max: 1})
		if s.must(err); stats.Total != 3000 || len(stats.Groups) != 1 || stats.Groups[0].Type != "t0" || stats.Groups[0].Count != 1500 {
			s.Errorf("what is left is %+v", stats)
		}
	})
}

// Fault 15: letters die again while the retry runs, and it is interrupted halfway.
func TestRetryTakesEachLetterOnceAndCanBeInterrupted(t *testing.T) {
	eachSystem(t, func(s *system) {
		s.fill(6, "queue_name, origin, type", `'q_failed', 'q_high', 't'`)
		w := s.consume("q_high")
		const gap = 50 * time.Millisecond // which makes batches of two
		start := time.Now()
		s.wantRetried(everyLetter, ops.Retry{Run: ops.Run{Gap: gap, Progress: func(*ops.Tally) { w.settle(transport.Dead, w.take(2)) }}}, 6)
		if took := time.Since(start); took < 4*gap {
			s.Errorf("it kept to no rate, and took %s", took)
		}

		ctx, interrupt := context.WithCancel(s.Context())
		tally, err := s.choose(everyLetter).Retry(ctx, ops.Retry{Run: ops.Run{Gap: gap, Progress: func(*ops.Tally) { interrupt() }}})
		if !errors.Is(err, context.Canceled) || tally.Retried != 2 {
			s.Fatalf("the interrupted retry returned %+v, %v", tally, err)
		}
		s.wantRetried(everyLetter, ops.Retry{}, 4)
	})
}

func TestFiltersAreLiteralAndRemoveOnlyWhatWasCounted(t *testing.T) {
	eachSystem(t, func(s *system) {
		ids := s.send(letter("q_high", "a", "100% _full_"), letter("q_high", "a", "100 xfullx"), letter("q_high", "a", "100% _full_"))
		s.exec(`UPDATE messenger_messages SET available_at = '2001-01-01 00:00:00' WHERE id = $1`, ids[2])
		filter := sqlqueue.Filter{Error: "% _full", Since: time.Hour}
		page, err := s.DeadLetters(s.Context(), ops.Query{Filter: filter})
		if s.must(err); len(page.Messages) != 1 || page.Messages[0].ID != ids[0] || page.Messages[0].Origin != "high" {
			s.Fatalf("listed %+v", page)
		}

		selection := s.choose(ops.Choice{Filter: filter})
		s.send(letter("q_high", "a", "100% _full_"))
		tally, err := selection.Remove(s.Context(), ops.Run{})
		if s.must(err); tally.Removed != 1 || s.stats("failed").Count != 3 {
			s.Errorf("the tally is %+v", tally)
		}
	})
}

func TestUnclearChoicesAreRefused(t *testing.T) {
	eachSystem(t, func(s *system) {
		ids := s.send(letter("q_high", "a", "no"), job("q_high", "alive"))
		for words, choice := range map[string]ops.Choice{
			"say which":                           {},
			"one or the other":                    {IDs: ids[:1], All: true},
			fmt.Sprint("no dead letter ", ids[1]): {IDs: ids},
			"no dead letter 77":                   {IDs: []int64{ids[0], 77}},
			"not a failure transport":             {All: true, Transport: "high"},
		} {
			_, err := s.Select(s.Context(), choice)
			s.wantRefusal(err, words)
		}
		s.wantRefusal(s.CheckRetry(ops.Retry{To: "failed"}), "no worker would take")
		_, err := s.Cancel(s.Context(), ids)
		s.wantRefusal(err, "failed remove")
	})
}

func TestLetterWithoutAKnownOriginNeedsATarget(t *testing.T) {
	eachSystem(t, func(s *system) {
		s.fill(1, "queue_name, type, message_key", `'q_failed', 'by hand', 'k'`)
		s.send(letter("abolished", "a", "no"))
		s.wantRetried(everyLetter, ops.Retry{}, 0, "no_origin 1", "unknown_origin 1")
		s.wantRetried(everyLetter, ops.Retry{To: "low"}, 2)
		s.consume("q_low").take(2)
	})
}

func TestRetryToAnotherStoreSendsAndThenRemoves(t *testing.T) {
	eachSystem(t, func(s *system) {
		binary := letter("q_remote", "binary", "no")
		binary.Body = []byte{0xff, 0}
		ids := s.send(letter("q_remote", "text", "no"), binary)
		if d, err := s.DeadLetter(s.Context(), ids[1]); err != nil || !d.BodyBase64 || d.Body != "/wA=" || len(d.History) != 1 {
			s.Fatalf("the binary letter is %+v, %v", d, err)
		}

		s.broker.down = errors.New("the broker is down")
		if _, err := s.choose(everyLetter).Retry(s.Context(), ops.Retry{}); !errors.Is(err, s.broker.down) {
			s.Fatalf("got the error %v", err)
		}
		s.broker.down = nil
		s.wantRetried(everyLetter, ops.Retry{}, 1, "unsendable 1")
		if remote, failed := s.stats("remote"), s.stats("failed"); remote.Count != 1 || failed.Count != 1 {
			s.Errorf("remote is %+v, and failed %+v", remote, failed)
		}
	})
}
