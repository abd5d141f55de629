package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/cafe"
)

func demoCommand(e *env) *cobra.Command {
	var dsn string
	var watched bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a café run on real workers, with no set-up",
		Args:  argCount(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return e.demo(cmd.Context(), dsn, watched) },
	}
	cmd.Flags().StringVar(&dsn, "dsn", "", "run on the broker at this `DSN`, such as amqp://localhost or redis://localhost")
	cmd.Flags().BoolVar(&watched, "dashboard", false, "keep the café running, and print a link to its dashboard")
	cmd.AddCommand(baristaCommand(e))
	return cmd
}

// baristaCommand is consume with the café's handlers in place of the application's.
func baristaCommand(e *env) *cobra.Command {
	cmd := consumeCommand(e)
	cmd.Hidden = true
	cmd.PreRun = func(*cobra.Command, []string) {
		e.setup = func(_ context.Context, a *app.App) error { return cafe.Staff(a.Bus, a.Config.Dir) }
		if e.verbosity == 0 { // the story tells of its failures
			e.log = slog.New(slog.DiscardHandler)
		}
	}
	return cmd
}

// demo keeps the café's transports at dsn, or with none in its SQLite file.
func (e *env) demo(ctx context.Context, dsn string, watched bool) (err error) {
	ctx, _ = stopSignals(ctx, nil)
	// Dying with the terminal, or with the reader of stdout, would leave the folder behind.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	e.log = newLogger(e.stderr, slog.LevelWarn, e.verbosity)

	c, err := cafe.Open(e.stdout, dsn)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	play := e.playCafe
	if watched {
		c.PrepareToTrade()
		play = e.showCafe
	}
	a, err := e.open(ctx, c.Config, create)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()

	if err := play(ctx, c, a); err != nil {
		return unlessStopped(ctx, err)
	}
	e.printf("\nThe café has closed. To run your own: worker init\n")
	return nil
}

// playCafe supervises the baristas for as long as the story lasts.
func (e *env) playCafe(ctx context.Context, c *cafe.Cafe, a *app.App) error {
	s, err := e.baristas(a)
	if err != nil {
		return err
	}
	ctx, closeCafe := context.WithCancel(ctx)
	baristas, ctx := errgroup.WithContext(ctx)
	err = c.Play(ctx, a.Bus, func() { baristas.Go(func() error { return s.Run(ctx) }) })
	closeCafe()
	return cmp.Or(baristas.Wait(), err)
}

func (e *env) baristas(a *app.App) (*app.Supervisor, error) {
	command, err := e.ownCommand()
	if err != nil {
		return nil, err
	}
	return a.NewSupervisor(app.SupervisorOptions{Command: append(command, "demo")})
}
