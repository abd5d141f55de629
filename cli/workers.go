package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
)

func workersCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "workers",
		Short: "List the workers of all hosts, and what each is running",
		Args:  argCount(0, 0),
	}
	format := formatFlag(cmd)
	cmd.RunE = e.withOps(func(ctx context.Context, o *ops.Ops, _ []string) error {
		fleet, err := o.Workers(ctx)
		if err != nil {
			return err
		}
		return format.print(e.stdout, fleet, func(t *table) {
			printWorkers(t, fleet.Workers)
			printSupervisors(t, fleet.Supervisors)
		})
	})
	return cmd
}

func printWorkers(t *table, workers []ops.Worker) {
	const mostListed = 8
	if len(workers) == 0 {
		t.row("No worker is running. Start some with `worker supervise` or `worker consume`.")
		return
	}
	t.row("HOST", "PID", "POOL", "VERSION", "UP", "MEMORY", "HANDLED", "TRANSPORTS", "STATE", "RUNNING")
	for _, w := range workers {
		state := "idle"
		if w.Holding > 0 {
			state = "busy"
		}
		cells := []string{
			w.Host, digits(w.PID), cmp.Or(w.Pool, "-"), w.Version, human.Duration(time.Since(w.StartedAt)), memoryCell(w.Memory),
			digits(w.Handled), cmp.Or(strings.Join(w.Transports, ","), "-"), cmp.Or(processTrouble(w.Process), state),
		}
		if w.Holding == 0 {
			t.row(append(cells, "-")...)
		}
		for _, m := range w.Running[:min(len(w.Running), mostListed)] {
			t.row(append(cells, fmt.Sprintf("%d %s for %s", m.ID, m.Type, human.Duration(m.For.Duration())))...)
			clear(cells)
		}
		if w.Holding > mostListed {
			t.row(append(cells, fmt.Sprintf("and %d more", w.Holding-mostListed))...)
		}
	}
}

func printSupervisors(t *table, supervisors []ops.Supervisor) {
	if len(supervisors) == 0 {
		return
	}
	t.row()
	t.row("SUPERVISOR", "PID", "VERSION", "UP", "MEMORY", "STATE")
	for _, s := range supervisors {
		t.row(s.Host, digits(s.PID), s.Version, human.Duration(time.Since(s.StartedAt)), memoryCell(s.Memory), cmp.Or(processTrouble(s.Process), s.Status().Line(), "starting"))
	}
}

func processTrouble(p ops.Process) string {
	switch {
	case p.Silent:
		return "silent for " + human.Duration(time.Since(p.SeenAt))
	case p.Stopping:
		return "stopping"
	}
	return ""
}

func memoryCell(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return human.Size(bytes)
}
