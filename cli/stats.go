package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/suggest"
)

func statsCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stats [TRANSPORT...]",
		Short: "Count each transport's messages",
		Long: "Count each transport's messages. COUNT is what can be claimed now, OLDEST how long the first of\n" +
			"those has waited, and BLOCKED what waits for an earlier message with the same key.",
	}
	format := formatFlag(cmd)
	cmd.RunE = e.withOps(func(ctx context.Context, o *ops.Ops, names []string) error {
		stats, err := o.Stats(ctx)
		if err != nil && !slices.ContainsFunc(stats.Transports, func(t *ops.TransportStats) bool { return t.Error == "" }) {
			return err
		}
		stats.Transports = e.onlyNamed(stats.Transports, names)
		return errors.Join(format.print(e.stdout, stats, func(t *table) { printStats(t, stats) }), err)
	})
	return cmd
}

// onlyNamed returns all if none is named.
func (e *env) onlyNamed(all ops.TransportList, names []string) ops.TransportList {
	known := describeEach(all, func(t *ops.TransportStats) string { return t.Name })
	for _, name := range names {
		if !slices.Contains(known, name) {
			e.notef("there is no transport %.60q to count; %s", name, suggest.Hint(name, known))
		}
	}
	return slices.DeleteFunc(all, func(t *ops.TransportStats) bool { return len(names) > 0 && !slices.Contains(names, t.Name) })
}

func printStats(t *table, stats ops.Stats) {
	t.row("TRANSPORT", "COUNT", "DELAYED", "RUNNING", "BLOCKED", "OLDEST", "WORKERS", "NOTE")
	for _, s := range stats.Transports {
		if s.Error != "" {
			t.row(s.Name, "?", "?", "?", "?", "?", "?", "cannot be counted")
			continue
		}
		oldest, workers := "-", "?"
		if s.Count > 0 && s.Oldest > 0 {
			oldest = human.Duration(s.Oldest.Duration())
		}
		if s.Workers != nil {
			workers = digits(*s.Workers)
		}
		t.row(s.Name, digits(s.Count), digits(s.Delayed), digits(s.Running), digits(s.Blocked), oldest, workers, statsNote(s))
	}
	for i, s := range stats.Neglected() {
		if i == 0 {
			t.row()
		}
		t.row(s.Neglect.Note)
	}
}

func statsNote(s *ops.TransportStats) string {
	switch {
	case s.Paused:
		return "paused"
	case s.Failure:
		return "dead letters"
	case s.Unconfigured:
		return "not in the config"
	case s.Neglect != nil:
		return string(s.Neglect.Kind)
	}
	return "-"
}
