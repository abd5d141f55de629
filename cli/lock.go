package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/units"
)

// lockUnavailable is EX_TEMPFAIL, which a script can tell from most commands' own failures.
const lockUnavailable exitStatus = 75

func lockCommand(e *env) *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "lock NAME [--wait D] -- COMMAND...",
		Short: "Run a command unless a named lock is held on any host",
		Long: "Run a command unless a named lock is held on any host, and exit with the command's status.\n" +
			"If the lock is held, skip the command and exit 0. If --wait runs out, or the lock is lost, exit 75.",
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return fmt.Errorf("give one name, then -- and the command; write `%s`", cmd.UseLine())
			}
			return nil
		},
	}
	cmd.Flags().Var(parsedFlag(&wait, units.ParseDuration), "wait", "wait up to `D` for the lock, and fail if it stays held")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := e.loadConfig()
		if err != nil {
			return err
		}
		a, err := e.open(cmd.Context(), c, create)
		if err != nil {
			return err
		}
		defer a.Close()
		ran, err := e.runLocked(cmd.Context(), a, args[0], wait, args[1:])
		switch {
		case errors.Is(err, app.ErrLockLost):
			e.notef("the lock %q could not be renewed, so the command was ended; check the database", args[0])
			return lockUnavailable
		case ran || err != nil:
			return err
		case cmd.Flags().Changed("wait"):
			e.notef("the lock %q was still held after %s; the command did not run", args[0], units.FormatDuration(wait))
			return lockUnavailable
		}
		e.notef("skipped: the lock %q is held", args[0])
		return nil
	}
	return cmd
}

func (e *env) runLocked(ctx context.Context, a *app.App, name string, wait time.Duration, words []string) (ran bool, err error) {
	if _, err := exec.LookPath(words[0]); err != nil && !errors.Is(err, exec.ErrDot) {
		e.notef("cannot run %.100q: %v; check the command's name and path", words[0], errors.Unwrap(err))
		return false, exitStatus(127)
	}
	// Until the command starts a signal has its usual effect. From then on it is
	// the command's, and none may keep us from freeing the lock.
	signals := make(chan os.Signal, len(passedSignals))
	defer signal.Stop(signals)
	return a.Lock(ctx, name, wait, func(ctx context.Context) error {
		for _, s := range passedSignals {
			if !signal.Ignored(s) { // as under nohup, which the command must inherit
				signal.Notify(signals, s)
			}
		}
		command := exec.Command(words[0], words[1:]...)
		command.Stdin, command.Stdout, command.Stderr = e.stdin, e.stdout, e.stderr
		return runTethered(ctx, command, signals, a.Store.LockMargin()/2)
	})
}
