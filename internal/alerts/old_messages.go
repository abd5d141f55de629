package alerts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/units"
)

// oldMessageSubjects is one subject or none, as one count serves all destinations.
func (w *Watch) oldMessageSubjects() []*subject {
	const looksPerLimit = 4
	var shortest time.Duration
	for _, d := range w.Destinations {
		if d.OlderThan > 0 && (shortest == 0 || d.OlderThan < shortest) {
			shortest = d.OlderThan
		}
	}
	if shortest == 0 {
		return nil
	}
	return []*subject{{look: w.tellOfOldMessages, every: shortest / looksPerLimit}}
}

func (w *Watch) tellOfOldMessages(ctx context.Context) error {
	stats, err := w.ops.Stats(ctx) // with one store down, the others' counts are still good
	for i := range w.Destinations {
		d := &w.Destinations[i]
		for _, t := range stats.Transports {
			watched := d.OlderThan > 0 && (d.Transport == t.Name || d.Transport == "" && !t.Failure)
			if watched && t.Count > 0 && t.Oldest.Duration() >= d.OlderThan {
				err = errors.Join(err, w.tellAtMost(ctx, d, oldMessage+" "+t.Name, w.Timing.Reminder, oldMessageAlert(t)))
			}
		}
	}
	return err
}

func oldMessageAlert(t *ops.TransportStats) Alert {
	why := "Add processes or concurrency to its pool, or find the cause with `worker doctor`."
	if t.Paused {
		why = fmt.Sprintf("It is paused; run `worker resume %s`.", t.Name)
	} else if t.Neglect != nil {
		why = t.Neglect.Note + "."
	}
	waited := units.FormatDuration(t.Oldest.Duration().Round(time.Second))
	return Alert{
		Event: oldMessage, Transport: t.Name, Count: t.Count, OldestSeconds: float64(t.Oldest),
		Text: fmt.Sprintf("A message has waited %s in %s, which has %d due\n%s", waited, oneLine(t.Name), t.Count, oneLine(why)),
	}
}
