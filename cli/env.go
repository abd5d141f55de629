package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/app/brokers"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/ops"
)

// env is what every command shares.
type env struct {
	setup          Setup
	stdin          io.Reader
	stdout, stderr io.Writer

	configFlag string
	verbosity  int
	log        *slog.Logger // set before a command runs
}

// An access is what a command needs of the app. Combine them with |.
type access int

const (
	// inspect never creates a SQLite file. It may still change rows.
	inspect access = 0
	// create makes the SQLite file if it is missing.
	create access = 1 << iota
	// handle builds the config's handlers, and calls the application's setup.
	handle
)

// withApp makes a command's RunE. It opens the app for run, whose context ends
// at the first SIGINT or SIGTERM.
func (e *env) withApp(needs access, run func(ctx context.Context, a *app.App, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		c, err := e.loadConfig()
		if err != nil {
			return err
		}
		a, err := e.open(ctx, c, needs)
		if err != nil {
			return err
		}
		return errors.Join(run(ctx, a, args), a.Close())
	}
}

// interruptible ends its context at the first signal, and lets a second kill the process.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (e *env) loadConfig() (*config.Config, error) {
	path, err := config.Find(e.configFlag)
	if err != nil {
		return nil, err
	}
	return config.Load(path)
}

func (e *env) open(ctx context.Context, c *config.Config, needs access) (*app.App, error) {
	options := append(brokers.Options(), app.WithLogger(e.log))
	if needs&create == 0 {
		options = append(options, app.MustExist())
	}
	if needs&handle != 0 {
		options = append(options, app.WithHandlers(buildHandler))
	}
	a, err := app.New(ctx, c, options...)
	if err != nil || needs&handle == 0 {
		return a, err
	}
	if err = e.setUp(ctx, a); err == nil {
		_, err = a.Schedules()
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// setUp adds what a process with handlers has beyond the config's own.
func (e *env) setUp(ctx context.Context, a *app.App) error {
	if e.setup == nil {
		return nil
	}
	for name, value := range a.Config.Env { // Go code reads env_file as it would the environment
		if _, set := os.LookupEnv(name); set {
			continue // by the pool's own env
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set %s from env_file: %w", name, err)
		}
	}
	if err := e.setup(ctx, a); err != nil {
		return fmt.Errorf("the application's setup failed: %w", err)
	}
	return nil
}

// printf writes a result to stdout. Pass users' text through printable.
func (e *env) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(e.stdout, format, args...)
}

// notef tells the user something beside the result, as one line on stderr.
func (e *env) notef(format string, args ...any) {
	_, _ = fmt.Fprintf(e.stderr, "worker: %s\n", printable(fmt.Sprintf(format, args...)))
}

// withOps is withApp for an operator's command, which creates no database and no tables.
func (e *env) withOps(run func(ctx context.Context, o *ops.Ops, args []string) error) func(*cobra.Command, []string) error {
	return e.withApp(inspect, func(ctx context.Context, a *app.App, args []string) error {
		return run(ctx, ops.New(a.Bus, a.Store), args)
	})
}
