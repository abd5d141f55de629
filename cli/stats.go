package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/suggest"
)

// statsCommand fails on an unknown name, so that a monitor with a typing mistake does not pass for healthy.
func statsCommand(e *env) *cobra.Command {
	return countCommand(e, func(unknown error) error { return unknown })
}

func countCommand(e *env, onUnknown func(error) error) *cobra.Command {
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
		known := describeEach(stats.Transports, func(t *ops.TransportStats) string { return t.Name })
		for _, name := range names {
			switch {
			case slices.Contains(known, name):
			case o.HasTransport(name):
				e.notef("the transport %s keeps no messages to count", name)
			default:
				err = errors.Join(err, onUnknown(fmt.Errorf("there is no transport %.60q to count; %s", name, suggest.Hint(name, known))))
			}
		}
		if stats.Transports = onlyNamed(stats.Transports, names); err != nil && len(stats.Transports) == 0 {
			return err
		}
		return errors.Join(format.print(e.stdout, stats, func(t *table) { printStats(t, stats) }), err)
	})
	return cmd
}

// onlyNamed returns all if none is named.
func onlyNamed(all ops.TransportList, names []string) ops.TransportList {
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
