package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/ops"
)

func pauseCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "pause NAME",
		Short: "Stop all workers from taking a transport's messages",
		Long: "Stop all workers from taking a transport's messages, until `resume`. A pause outlasts restarts.\n" +
			"Running messages finish, and dispatches go on.",
		Args: argCount(1, 1),
		RunE: e.withOps(func(ctx context.Context, o *ops.Ops, args []string) error {
			switch changed, err := o.Pause(ctx, args[0]); {
			case err != nil:
				return err
			case changed:
				e.printf("Paused %s. `worker resume %[1]s` lets it go on.\n", printable(args[0]))
			default:
				e.printf("%s was already paused.\n", printable(args[0]))
			}
			return nil
		}),
	}
}

func resumeCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "resume NAME",
		Short: "End a transport's pause",
		Args:  argCount(1, 1),
		RunE: e.withOps(func(ctx context.Context, o *ops.Ops, args []string) error {
			switch changed, err := o.Resume(ctx, args[0]); {
			case err != nil:
				return err
			case changed:
				e.printf("Resumed %s.\n", printable(args[0]))
			default:
				e.printf("%s was not paused.\n", printable(args[0]))
			}
			return nil
		}),
	}
}
