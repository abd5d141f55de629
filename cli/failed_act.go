package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/units"
)

// A deadAction is what `failed retry` and `failed remove` share.
type deadAction struct {
	verb, past string
	choice     ops.Choice
	dryRun     bool
	force      bool
	format     *format
}

func (d *deadAction) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&d.choice.All, "all", false, "all dead letters")
	addDeadFilterFlags(flags, &d.choice.Filter, &d.choice.Transport)
	flags.BoolVar(&d.dryRun, "dry-run", false, "say what would happen, and change nothing")
	flags.BoolVar(&d.force, "force", false, "do not ask first, as it does in a terminal")
	d.format = formatFlag(cmd)
}

func failedRetryCommand(e *env) *cobra.Command {
	var (
		action = deadAction{verb: "Retry", past: "Retried"}
		retry  ops.Retry
	)
	cmd := &cobra.Command{
		Use:   "retry [ID...]",
		Short: "Move dead letters back, for the workers to handle",
		Long:  "Move dead letters back, for the workers to handle. Each keeps its id and history, and gets all its retries again.",
		Example: `  worker failed retry 1234
  worker failed retry --type refund.issue --error "connection refused" --rate 50/s
  worker failed retry --all --dry-run`,
		RunE: e.withDeadLetters(&action.choice.Transport, func(ctx context.Context, o *ops.Ops, args []string) error {
			if err := o.CheckRetry(retry); err != nil {
				return err
			}
			return e.actOnDead(ctx, o, &action, args, func(s *ops.Selection, run ops.Run) (*ops.Tally, error) {
				retry.DryRun, retry.Progress = run.DryRun, run.Progress
				return s.Retry(ctx, retry)
			})
		}),
	}
	action.addFlags(cmd)
	cmd.Flags().Var(parsedFlag(&retry.Gap, parseGap), "rate", "move them at this `RATE` at most, such as 50/s")
	cmd.Flags().Var(textFlag(&retry.To), "to", "move them to the transport `NAME`, in place of their origin")
	cmd.Flags().BoolVar(&retry.OutOfOrder, "out-of-order", false, "also those that a later message with their key has overtaken")
	return cmd
}

// parseGap reads a rate as the time between two letters.
func parseGap(text string) (time.Duration, error) {
	limit, interval, err := units.ParseRate(text)
	if err != nil {
		return 0, err
	}
	return interval / time.Duration(limit), nil
}

func failedRemoveCommand(e *env) *cobra.Command {
	action := deadAction{verb: "Remove", past: "Removed"}
	cmd := &cobra.Command{
		Use:     "remove [ID...]",
		Short:   "Delete dead letters",
		Example: "  worker failed remove 1234 1235\n  worker failed remove --type mail.send --error \"no such user\"",
		RunE: e.withDeadLetters(&action.choice.Transport, func(ctx context.Context, o *ops.Ops, args []string) error {
			return e.actOnDead(ctx, o, &action, args, func(s *ops.Selection, run ops.Run) (*ops.Tally, error) { return s.Remove(ctx, run) })
		}),
	}
	action.addFlags(cmd)
	return cmd
}

func (e *env) actOnDead(ctx context.Context, o *ops.Ops, d *deadAction, args []string, act func(*ops.Selection, ops.Run) (*ops.Tally, error)) (err error) {
	if d.choice.IDs, err = parseIDs(args); err != nil {
		return err
	}
	selection, err := o.Select(ctx, d.choice)
	if err != nil {
		return err
	}
	asks := selection.Count > 0 && !d.force && !d.dryRun && isTerminal(e.stdin)
	if asks && !e.confirm(ctx, fmt.Sprintf("%s %s?", d.verb, human.Count(selection.Count, "dead letter"))) {
		return errors.New("nothing was changed")
	}

	progress, clearProgress := e.progressLine()
	tally, err := act(selection, ops.Run{DryRun: d.dryRun, Progress: progress})
	clearProgress()
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted; run it again for the rest")
	}
	if err != nil && tally.Done() == 0 {
		return err
	}
	if err == nil && len(args) > 0 && len(tally.Skipped) > 0 {
		err = exitStatus(1) // a letter that was named did not move
	}
	if printErr := d.format.print(e.stdout, tally, func(t *table) { d.printTally(t, tally) }); printErr != nil {
		return printErr
	}
	return err
}

// confirm takes anything but a yes, and an interrupt, as a no.
func (e *env) confirm(ctx context.Context, question string) bool {
	_, _ = fmt.Fprintf(e.stderr, "%s [y/N] ", question)
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(e.stdin).ReadString('\n') // what was typed before an error still counts
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		_, _ = fmt.Fprintln(e.stderr)
		return false
	}
}

// progressLine keeps one line of a terminal up to date, and does nothing elsewhere.
func (e *env) progressLine() (update func(*ops.Tally), erase func()) {
	if !isTerminal(e.stderr) {
		return nil, func() {}
	}
	const eraseLine = "\r\x1b[K"
	update = func(t *ops.Tally) {
		_, _ = fmt.Fprintf(e.stderr, "%s%d of %d (%d%%)", eraseLine, t.Done(), t.Selected, 100*t.Done()/max(t.Selected, 1))
	}
	return update, func() { _, _ = fmt.Fprint(e.stderr, eraseLine) }
}

func (d *deadAction) printTally(t *table, tally *ops.Tally) {
	did, skipped := d.past, "Skipped"
	if d.dryRun {
		did, skipped = "Would "+strings.ToLower(d.verb), "Would skip"
	}
	t.row(fmt.Sprintf("%s %s.", did, human.Count(tally.Retried+tally.Removed, "dead letter")))
	if tally.Superseded > 0 {
		t.row(fmt.Sprintf("Superseded %d, as a newer message has the same latest key.", tally.Superseded))
	}
	for _, s := range tally.Skipped {
		t.row(fmt.Sprintf("%s %s (id %s): %s.", skipped, human.Count(s.Count, "dead letter"), s.Examples(), s.Note))
	}
}
