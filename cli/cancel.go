package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/ops"
)

func cancelCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel ID...",
		Short: "Remove waiting messages, or interrupt running ones",
		Args:  argCount(1, math.MaxInt),
		RunE: e.withOps(func(ctx context.Context, o *ops.Ops, args []string) error {
			ids, err := parseIDs(args)
			if err != nil {
				return err
			}
			cancelled, err := o.Cancel(ctx, ids)
			for _, id := range cancelled.Removed {
				e.printf("Cancelled %d.\n", id)
			}
			for _, id := range cancelled.Interrupted {
				e.printf("Asked the worker that is running %d to interrupt it.\n", id)
			}
			return err
		}),
	}
}

func parseIDs(args []string) (ids []int64, err error) {
	ids = make([]int64, len(args))
	for i, arg := range args {
		if ids[i], err = ops.ParseID(arg); err != nil {
			return nil, err
		}
	}
	return ids, nil
}
