package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/units"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func failedCommand(e *env) *cobra.Command {
	return parentCommand("failed", "Show, retry or remove dead letters", failedShowCommand(e), failedRetryCommand(e), failedRemoveCommand(e))
}

func addDeadFilterFlags(flags *pflag.FlagSet, filter *sqlqueue.Filter, transport *string) {
	addFilterFlags(flags, filter)
	flags.Var(textFlag(&filter.Error), "error", "only those whose last error contains this `TEXT`, taken literally")
	flags.Var(positiveFlag(&filter.Since, units.ParseDuration), "since", "only those that died within this `DURATION`, such as 2h")
	flags.Var(textFlag(transport), "transport", "only those in the failure transport `NAME`")
}

func failedShowCommand(e *env) *cobra.Command {
	var (
		query   ops.Query
		grouped bool
	)
	cmd := &cobra.Command{
		Use:     "show [ID]",
		Short:   "List dead letters, newest first, or show one with its history",
		Example: "  worker failed show --stats\n  worker failed show --type refund.issue --since 2h\n  worker failed show 1234",
		Args:    argCount(0, 1),
	}
	format := formatFlag(cmd)
	cmd.Flags().BoolVar(&grouped, "stats", false, "count them by type and error")
	addDeadFilterFlags(cmd.Flags(), &query.Filter, &query.Transport)
	addPageFlags(cmd.Flags(), &query)

	cmd.RunE = e.withDeadLetters(&query.Transport, func(ctx context.Context, o *ops.Ops, args []string) error {
		switch {
		case grouped && (len(args) > 0 || query.After != ""):
			return errors.New("--stats counts all that match; leave out the id and --after")
		case grouped:
			stats, err := o.DeadStats(ctx, query)
			if err != nil {
				return err
			}
			return format.print(e.stdout, stats, func(t *table) { printDeadStats(t, stats) })
		case len(args) > 0:
			id, err := ops.ParseID(args[0])
			if err != nil {
				return err
			}
			query.Transport = "" // ids are unique across transports
			return e.showOne(format, query, func() (ops.Detail, error) { return o.DeadLetter(ctx, id) })
		}
		page, err := o.DeadLetters(ctx, query)
		if err != nil {
			return err
		}
		return e.printPage(format, page, printDeadLetters)
	})
	return cmd
}

func printDeadLetters(t *table, letters []ops.Message) {
	if len(letters) == 0 {
		t.row("No dead letters.")
		return
	}
	t.row("ID", "TYPE", "ORIGIN", "KEY", "DIED", "ERROR")
	for _, m := range letters {
		t.row(digits(m.ID), m.Type, cmp.Or(m.Origin, "-"), cmp.Or(m.Key, "-"), cmp.Or(fromNow(m.DiedAt), "-"), errorCell(m.Error))
	}
}

func printDeadStats(t *table, stats ops.DeadStats) {
	if stats.Total == 0 {
		t.row("No dead letters.")
		return
	}
	t.row("COUNT", "TYPE", "FIRST", "LAST", "ERROR")
	rest := stats.Total
	for _, g := range stats.Groups {
		t.row(digits(g.Count), g.Type, fromNow(g.First), fromNow(g.Last), errorCell(g.Error))
		rest -= g.Count
	}
	t.row()
	if rest > 0 {
		t.row(fmt.Sprintf("%s, %d of them in smaller groups; raise --max to see those.", human.Count(stats.Total, "dead letter"), rest))
	} else {
		t.row(human.Count(stats.Total, "dead letter") + ".")
	}
}

// withDeadLetters is withOps for a command that does not reach Symfony's failure transports, and says so.
func (e *env) withDeadLetters(named *string, run func(context.Context, *ops.Ops, []string) error) func(*cobra.Command, []string) error {
	return e.withApp(inspect, func(ctx context.Context, a *app.App, args []string) error {
		for _, t := range a.Config.Transports {
			if t.Scheme() != "doctrine" || !a.Config.IsFailureTransport(t.Name) {
				continue
			}
			text := fmt.Sprintf("the dead letters in %s are Symfony's; use PHP's `bin/console messenger:failed:show`, :retry and :remove for those", t.Name)
			if *named == t.Name || *named == "" && t.Name == a.Config.FailureTransport {
				return errors.New(text)
			}
			if *named == "" {
				e.notef("%s", text)
			}
		}
		return run(ctx, ops.New(a.Bus, a.Store), args)
	})
}
