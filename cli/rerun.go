package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/ops"
)

func rerunCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "rerun ID",
		Short: "Run a finished message again",
		Long:  "Send a copy of a message that keep_handled has kept to the same transport, and print the copy's id.",
		Args:  argCount(1, 1),
		RunE: e.withOps(func(ctx context.Context, o *ops.Ops, args []string) error {
			id, err := ops.ParseID(args[0])
			if err != nil {
				return err
			}
			if id, err = o.Rerun(ctx, id); err != nil {
				return err
			}
			e.printf("%d\n", id)
			return nil
		}),
	}
}
