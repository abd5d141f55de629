package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/doctor"
	"github.com/messenger/messenger/internal/human"
)

type doctorReport struct {
	OK       bool            `json:"ok"`
	Findings doctor.Findings `json:"findings"`
}

func doctorCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with a live system, and say what to do",
		Long: "Examine the config, the database, the transports and the workers, and say what to do about each finding.\n" +
			"The exit status is 1 if there is a fault, and 0 if there is only advice.",
		Args: argCount(0, 0),
	}
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		findings := e.examine(ctx)
		report := doctorReport{OK: findings.Faults() == 0, Findings: findings}
		if err := errors.Join(ctx.Err(), format.print(e.stdout, report, report.text)); err != nil || report.OK {
			return err
		}
		return exitStatus(1)
	}
	return cmd
}

// examine goes on without the handlers if they cannot be built.
func (e *env) examine(ctx context.Context) doctor.Findings {
	c, err := e.loadConfig()
	if err != nil {
		return configFaults(err)
	}
	findings := doctor.Findings{}
	a, err := e.open(ctx, c, inspect|handle)
	if err != nil {
		findings = configFaults(err)
		if a, err = e.open(ctx, c, inspect); err != nil {
			return findings
		}
	}
	defer func() { _ = a.Close() }() // it has written nothing
	return append(findings, doctor.New(a.Bus, a.Store).Full(ctx, planOf(c))...)
}

func configFaults(err error) (findings doctor.Findings) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		findings = append(findings, doctor.Explain("config", errors.New(line), "correct it, and run `worker check`"))
	}
	return findings
}

func planOf(c *config.Config) (plan doctor.Plan) {
	for _, p := range c.Pools {
		for _, share := range p.Consume {
			plan.Consumed = append(plan.Consumed, share.Transport)
		}
		if len(p.Consume) > 0 {
			plan.Processes += p.Processes.Max
		}
	}
	if len(c.Pools) > 0 {
		plan.Processes++ // the supervisor
	}
	return plan
}

func (r doctorReport) text(t *table) {
	for _, f := range r.Findings {
		t.row(string(f.Severity) + ": " + f.Problem)
		t.row("  -> " + f.Remedy)
		t.row()
	}
	if r.OK {
		t.row("No faults found.")
	} else {
		t.row(human.Count(r.Findings.Faults(), "fault") + " found.")
	}
}
