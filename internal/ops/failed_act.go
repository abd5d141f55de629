package ops

import (
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A Tally says what has become of a selection so far.
type Tally struct {
	Selected   int64 `json:"selected"`
	Retried    int64 `json:"retried"`
	Removed    int64 `json:"removed"`
	Superseded int64 `json:"superseded"` // removed in place of a retry, for a newer message with their latest key
	// Skipped are the letters that were left as they are.
	Skipped []*Skipped `json:"skipped"`
	DryRun  bool       `json:"dry_run,omitempty"`
}

// Skipped is the dead letters that were left for one reason.
type Skipped struct {
	Reason string  `json:"reason"`
	Note   string  `json:"note"` // the reason in words, with the next step
	Count  int64   `json:"count"`
	IDs    []int64 `json:"ids"` // the first hundred
}

// Examples names the first few of the letters.
func (s *Skipped) Examples() string {
	const most = 10
	if s.Count > most {
		return listIDs(s.IDs[:most]) + ", ..."
	}
	return listIDs(s.IDs)
}

// Reasons to skip a letter, beside the store's verdicts.
const (
	noOrigin      sqlqueue.Verdict = "no_origin"
	unknownOrigin sqlqueue.Verdict = "unknown_origin"
	unsendable    sqlqueue.Verdict = "unsendable"
)

var skipNotes = map[sqlqueue.Verdict]string{
	sqlqueue.Overtaken:      "a later message with the same key has been handled; remove it, or retry it with --out-of-order",
	sqlqueue.BeingOvertaken: "a later message with the same key is running; remove it, or retry it with --out-of-order",
	sqlqueue.KeyTaken:       "another message has its unique key; remove it, or retry it once that one is done",
	sqlqueue.Unavailable:    "another operator or a worker took it meanwhile; see `worker failed show`",
	noOrigin:                "it does not say where it died; name a transport with --to",
	unknownOrigin:           "its origin is not the queue name of exactly one transport; name a transport with --to",
	unsendable:              "that transport's store cannot take its key, headers or body; name a transport in the database with --to",
}

// Done is how many of the selected letters have been dealt with.
func (t *Tally) Done() int64 {
	done := t.Retried + t.Removed + t.Superseded
	for _, s := range t.Skipped {
		done += s.Count
	}
	return done
}

func (t *Tally) record(id int64, verdict sqlqueue.Verdict) {
	switch verdict {
	case sqlqueue.Retried:
		t.Retried++
	case sqlqueue.Outdated:
		t.Superseded++
	default:
		t.skip(id, verdict)
	}
}

func (t *Tally) skip(id int64, reason sqlqueue.Verdict) {
	const mostNamed = 100
	i := slices.IndexFunc(t.Skipped, func(s *Skipped) bool { return s.Reason == string(reason) })
	if i < 0 {
		i, t.Skipped = len(t.Skipped), append(t.Skipped, &Skipped{Reason: string(reason), Note: skipNotes[reason]})
	}
	s := t.Skipped[i]
	if s.Count++; len(s.IDs) < mostNamed {
		s.IDs = append(s.IDs, id)
	}
}

// A Run adjusts how a selection is acted on.
type Run struct {
	// DryRun changes nothing, and foretells the tally.
	DryRun bool
	// Gap is the least time between retried letters, on average.
	Gap time.Duration
	// Progress, if set, is called after each batch.
	Progress func(*Tally)
}

// Remove deletes the letters. After an error the tally says how far it got.
func (s *Selection) Remove(ctx context.Context, run Run) (*Tally, error) {
	return s.each(ctx, run, func(ctx context.Context, letters []sqlqueue.Summary, tally *Tally) error {
		if run.DryRun {
			tally.Removed += int64(len(letters))
			return nil
		}
		removed, err := s.ops.store.Remove(ctx, letters)
		if tally.Removed += int64(len(removed)); err != nil {
			return err
		}
		slices.Sort(removed)
		for _, m := range letters {
			if _, found := slices.BinarySearch(removed, m.ID); !found {
				tally.skip(m.ID, sqlqueue.Unavailable)
			}
		}
		return nil
	})
}

// each acts on one batch at a time. The end of ctx lets a batch finish, so that the tally is exact.
func (s *Selection) each(ctx context.Context, run Run, act func(context.Context, []sqlqueue.Summary, *Tally) error) (*Tally, error) {
	tally := &Tally{Selected: s.Count, Skipped: []*Skipped{}, DryRun: run.DryRun}
	size := sqlqueue.BatchSize
	if run.DryRun {
		run.Gap = 0
	} else if run.Gap > 0 { // ten batches a second are smooth enough
		size = min(size, max(1, int(100*time.Millisecond/run.Gap)))
	}

	for next := time.Now(); ; {
		letters, err := s.next(ctx, size)
		if err != nil || len(letters) == 0 {
			return tally, err
		}
		clock.Sleep(ctx, time.Until(next))
		if err := ctx.Err(); err != nil {
			return tally, err
		}
		began, before := time.Now(), tally.Retried
		if err := act(context.WithoutCancel(ctx), letters, tally); err != nil {
			return tally, err
		}
		next = began.Add(run.Gap * time.Duration(tally.Retried-before))
		if run.Progress != nil {
			run.Progress(tally)
		}
	}
}
