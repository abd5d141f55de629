package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/handlers"
	"github.com/messenger/messenger/internal/proc"
)

func superviseCommand(e *env) *cobra.Command {
	var watch []string
	var snapshotOnly bool
	cmd := &cobra.Command{
		Use:   "supervise [POOL...]",
		Short: "Keep the config's pools of workers running",
		Long: "Keep the config's pools of workers running, or only those named.\n" +
			"SIGHUP rolls the workers onto the current binary and config, if that is valid.\n" +
			"SIGTERM and SIGINT give running handlers the config's grace; a second one does not.",
		RunE: func(cmd *cobra.Command, pools []string) error {
			if snapshotOnly {
				return e.writeSnapshot(cmd.Context(), pools)
			}
			return e.supervise(cmd.Context(), pools, watch)
		},
	}
	cmd.Flags().StringArrayVar(&watch, "watch", nil, "roll the workers when files in `PATH` change; may be repeated")
	cmd.Flags().BoolVar(&snapshotOnly, snapshotFlag, false, "")
	cmd.Flag(snapshotFlag).Hidden = true
	return cmd
}

func (e *env) supervise(ctx context.Context, pools, watch []string) (err error) {
	ctx, hurrying := stopSignals(ctx, nil)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	a, err := e.openChecked(ctx, pools)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	command, err := e.ownCommand()
	if err != nil {
		return err
	}
	s, err := a.NewSupervisor(app.SupervisorOptions{
		Pools: pools, Command: command, Watch: watch, Open: e.openSupervisor,
		NextConfig: func(ctx context.Context) ([]byte, error) {
			return askForSnapshot(ctx, command[0], a.Config.Path, pools)
		},
	})
	if err != nil {
		return err
	}
	context.AfterFunc(hurrying, s.Hurry)
	go func() {
		for range hangups {
			s.Reload()
		}
	}()
	return s.Run(ctx)
}

// openChecked finds whatever would keep the pools' workers from starting.
func (e *env) openChecked(ctx context.Context, pools []string) (*app.App, error) {
	c, err := e.loadConfig()
	if err != nil {
		return nil, err
	}
	a, err := e.openSupervisor(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := checkPools(a, pools); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// openSupervisor opens the app whose background jobs the supervisor runs: at
// its start, and after each reload that changes the config.
func (e *env) openSupervisor(ctx context.Context, c *config.Config) (*app.App, error) {
	defer func() {
		for name := range c.Env { // left set, they would override env_file's next edit
			_ = os.Unsetenv(name)
		}
	}()
	a, err := e.open(ctx, c, create|handle)
	if err != nil {
		return nil, err
	}
	if err := addDashboard(a); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// checkPools also looks for the programs of command pools.
func checkPools(a *app.App, names []string) error {
	errs := []error{a.CheckPools(names)}
	for _, p := range a.Config.Pools {
		if len(p.Command) == 0 || p.Unresolved.Err() != nil || len(names) > 0 && !slices.Contains(names, p.Name) {
			continue
		}
		if err := handlers.NewExec(handlers.Command{Args: p.Command, Dir: p.Dir}).Check(); err != nil {
			errs = append(errs, config.Problem{File: a.Config.Path, Setting: "pools." + p.Name, Message: err.Error()})
		}
	}
	return errors.Join(errs...)
}

// ownCommand starts this binary again, as verbose as it is now.
func (e *env) ownCommand() ([]string, error) {
	binary, err := proc.Executable()
	if err != nil || e.verbosity == 0 {
		return []string{binary}, err
	}
	return []string{binary, "-" + strings.Repeat("v", e.verbosity)}, nil
}
