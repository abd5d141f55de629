package cli

import (
	"cmp"
	"context"
	"strings"
	_ "time/tzdata" // so that schedules work on a host with no zone files

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/upkeep"
)

func scheduleCommand(e *env) *cobra.Command {
	return parentCommand("schedule", "List the schedules, or run one now", scheduleListCommand(e), scheduleRunCommand(e))
}

func scheduleListCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the schedules with their last and next ticks", Args: argCount(0, 0)}
	format := formatFlag(cmd)
	cmd.RunE = e.withSchedules(inspect, func(ctx context.Context, o *ops.Ops, schedules []*upkeep.Schedule, _ []string) error {
		listed, err := o.Schedules(ctx, schedules)
		if err != nil {
			return err
		}
		return format.print(e.stdout, listed, func(t *table) { printSchedules(t, listed) })
	})
	return cmd
}

func printSchedules(t *table, schedules []ops.Schedule) {
	if len(schedules) == 0 {
		t.row("There are no schedules.")
		return
	}
	t.row("NAME", "WHEN", "TYPE", "TRANSPORTS", "LAST TICK", "NEXT TICK")
	for _, s := range schedules {
		t.row(s.Name, s.Timing, s.Type, strings.Join(s.Transports, ", "), cmp.Or(inFull(s.LastTick), "never"), inFull(s.NextTick))
	}
}

func scheduleRunCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "run NAME",
		Short: "Dispatch a schedule's message now, and print its id",
		Long:  "Dispatch a schedule's message now, and print its id. The schedule's own ticks go on as before.",
		Args:  argCount(1, 1),
		RunE: e.withSchedules(create, func(ctx context.Context, o *ops.Ops, schedules []*upkeep.Schedule, args []string) error {
			copies, err := o.RunSchedule(ctx, schedules, args[0])
			if err != nil {
				return err
			}
			for _, envelope := range copies {
				if envelope.Duplicate() {
					e.notef("dropped as a duplicate: its unique key is taken")
				} else {
					e.printf("%s\n", envelope.ID())
				}
			}
			return nil
		}),
	}
}

// withSchedules is withApp for a command that needs the schedules, which the application's setup may add to.
func (e *env) withSchedules(needs access, run func(context.Context, *ops.Ops, []*upkeep.Schedule, []string) error) func(*cobra.Command, []string) error {
	return e.withApp(needs, func(ctx context.Context, a *app.App, args []string) error {
		if err := e.setUp(ctx, a); err != nil {
			return err
		}
		schedules, err := a.Schedules()
		if err != nil {
			return err
		}
		return run(ctx, ops.New(a.Bus, a.Store), schedules, args)
	})
}
