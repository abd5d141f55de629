package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/units"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// errorWidth is how much of an error a listing shows.
const errorWidth = 80

func showCommand(e *env) *cobra.Command {
	var query ops.Query
	cmd := &cobra.Command{
		Use:   "show [TRANSPORT] [ID]",
		Short: "List messages, or show one in full",
		Long: "List the running, waiting, delayed and blocked messages, and then those that keep_handled has kept.\n" +
			"With an id, show that message in full.",
		Example: "  worker show async --state delayed\n  worker show --key user-42\n  worker show 1234",
		Args:    argCount(0, 2),
	}
	format := formatFlag(cmd)
	cmd.Flags().Var(parsedFlag(&query.State, ops.ParseState), "state",
		"only this `STATE`: running, waiting, delayed, blocked, finished, handled, superseded, cancelled or dead")
	addFilterFlags(cmd.Flags(), &query.Filter)
	addPageFlags(cmd.Flags(), &query)

	cmd.RunE = e.withOps(func(ctx context.Context, o *ops.Ops, args []string) error {
		if len(args) > 0 {
			switch id, err := ops.ParseID(args[len(args)-1]); {
			case len(args) == 2 && err != nil:
				return err
			case len(args) == 2:
				return e.showOne(format, query, func() (ops.Detail, error) { return o.Message(ctx, args[0], id) })
			case err == nil && !o.HasTransport(args[0]):
				return e.showOne(format, query, func() (ops.Detail, error) { return o.Message(ctx, "", id) })
			}
			query.Transport = args[0]
		}
		page, err := o.Messages(ctx, query)
		if err != nil {
			return err
		}
		return e.printPage(format, page, printMessages)
	})
	return cmd
}

func addFilterFlags(flags *pflag.FlagSet, filter *sqlqueue.Filter) {
	flags.Var(textFlag(&filter.Type), "type", "only messages of this `TYPE`")
	flags.Var(textFlag(&filter.Key), "key", "only messages with this `KEY`")
}

func addPageFlags(flags *pflag.FlagSet, query *ops.Query) {
	flags.Var(positiveFlag(&query.Max, units.ParseCount), "max", fmt.Sprintf("list at most `N` (default %d)", ops.DefaultMax))
	flags.Var(textFlag(&query.After), "after", "go on from the `PLACE` that the page before named")
}

func (e *env) showOne(format *format, query ops.Query, find func() (ops.Detail, error)) error {
	if query != (ops.Query{}) {
		return errors.New("an id names one message; leave out the filters, or the id")
	}
	detail, err := find()
	if err != nil {
		return err
	}
	return format.print(e.stdout, detail, func(t *table) { printDetail(t, detail) })
}

func (e *env) printPage(format *format, page ops.Page, text func(*table, []ops.Message)) error {
	err := format.print(e.stdout, page.Messages, func(t *table) { text(t, page.Messages) })
	if err == nil && page.Next != "" {
		e.notef("there are more; raise --max, or add --after %s", page.Next)
	}
	return err
}

func printMessages(t *table, messages []ops.Message) {
	if len(messages) == 0 {
		t.row("No messages.")
		return
	}
	t.row("ID", "TRANSPORT", "TYPE", "KEY", "STATE", "WHEN", "FAILURES", "ERROR")
	for _, m := range messages {
		t.row(digits(m.ID), m.Transport, m.Type, cmp.Or(m.Key, "-"), string(m.State), whenOf(m), digits(m.Failures), errorCell(m.Error))
	}
}

func errorCell(text string) string { return cmp.Or(human.Line(text, errorWidth), "-") }

func whenOf(m ops.Message) string {
	switch {
	case m.WaitsFor != 0:
		return fmt.Sprintf("waits for %d", m.WaitsFor)
	case !m.StartedAt.IsZero():
		return "for " + human.Duration(time.Since(m.StartedAt))
	case !m.DueAt.IsZero():
		return "due " + fromNow(m.DueAt)
	}
	return fromNow(cmp.Or(m.DiedAt, m.FinishedAt))
}
