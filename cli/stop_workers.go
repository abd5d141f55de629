package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
)

func stopWorkersCommand(e *env) *cobra.Command {
	var (
		pool string
		wait bool
	)
	cmd := &cobra.Command{
		Use:   "stop-workers",
		Short: "Ask every worker on every host to finish what it is running and exit",
		Long: "Ask every worker on every host to finish what it is running and exit.\n" +
			"Supervisors start new ones, so this is how a deploy takes effect.",
		Args: argCount(0, 0),
		RunE: e.withApp(inspect, func(ctx context.Context, a *app.App, _ []string) error {
			stop, err := ops.New(a.Bus, a.Store).StopWorkers(ctx, pool)
			if err != nil {
				return err
			}
			e.reportStop(stop, pool, a.Store)
			if !wait || stop.Reached == 0 {
				return nil
			}
			if err := stop.Wait(ctx); ctx.Err() != nil {
				return errors.New("interrupted; the workers still stop once they have finished")
			} else if err != nil {
				return err
			}
			e.printf("They have stopped.\n")
			return nil
		}),
	}
	cmd.Flags().Var(textFlag(&pool), "pool", "stop only the workers of the pool `NAME`")
	cmd.Flags().BoolVar(&wait, "wait", false, "return once they have exited, or their leases have run out")
	return cmd
}

func (e *env) reportStop(stop ops.Stop, pool string, database fmt.Stringer) {
	if stop.Reached > 0 {
		e.printf("Asked %s on %s to stop.\n", human.Count(stop.Reached, "worker"), human.Count(stop.Hosts, "host"))
	} else {
		e.printf("Asked 0 workers to stop.\n")
		if pool != "" {
			pool = fmt.Sprintf(" of the pool %.60q", pool)
		}
		e.notef("no worker%s is running on %s; `worker workers` lists those that are", pool, database)
	}
	if stop.Silent > 0 {
		e.notef("not reached: %s, which will stop on coming back", human.Count(stop.Silent, "silent worker"))
	}
}
