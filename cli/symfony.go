package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/transport/doctrine"
)

// symfonyCommands are our commands as Symfony's console spells them, so that a
// team's scripts and units go on working.
func symfonyCommands(e *env) []*cobra.Command {
	retry, remove := failedRetryCommand(e), failedRemoveCommand(e)
	acceptKeepalive(retry.Flags())
	accept(retry.Flags(), "redispatch", "", "workers always handle what is retried")
	accept(remove.Flags(), "show-messages", "", "see messenger:failed:show")
	return []*cobra.Command{
		e.spelled("consume", symfonyConsumeCommand(e)),
		e.spelled("stop-workers", stopWorkersCommand(e)),
		e.spelled("stats", symfonyStatsCommand(e)),
		e.spelled("setup-transports", setupTransportsCommand(e)),
		e.spelled("failed:show", failedShowCommand(e)),
		e.spelled("failed:retry", retry),
		e.spelled("failed:remove", remove),
	}
}

// spelled renames a command, and adds the flags that all of the console's have.
func (e *env) spelled(name string, cmd *cobra.Command) *cobra.Command {
	cmd.Use, cmd.Example = "messenger:"+name+strings.TrimPrefix(cmd.Use, cmd.Name()), ""
	flags := cmd.Flags()
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if alias, ok := map[string]string{"class-filter": "type", "silent": "quiet"}[name]; ok {
			name = alias
		}
		return pflag.NormalizedName(name)
	})
	environment := flags.StringP("env", "e", "", "read the Symfony project for the APP_ENV `NAME`")
	quiet := flags.BoolP("quiet", "q", false, "print only errors")
	unattended := flags.BoolP("no-interaction", "n", false, "ask nothing")
	for _, name := range []string{"no-debug", "ansi", "no-ansi", "profile"} {
		accept(flags, name, "", "it is for PHP")
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *quiet {
			e.stdout, e.log = io.Discard, newLogger(e.stderr, slog.LevelError, 0)
		}
		if *unattended {
			e.stdin = strings.NewReader("")
		}
		if *environment != "" {
			return os.Setenv("APP_ENV", *environment)
		}
		return nil
	}
	return cmd
}

// accept adds a flag that has no effect, with or without a value.
func accept(flags *pflag.FlagSet, name, shorthand, why string) *pflag.Flag {
	flag := flags.VarPF(&flagValue{set: func(string) error { return nil }}, name, shorthand, "no effect: "+why)
	flag.NoOptDefVal = "on"
	return flag
}

func acceptKeepalive(flags *pflag.FlagSet) {
	accept(flags, "keepalive", "", "claims are always kept alive")
}

// translate has a flag read Symfony's value as ours, or pass over it if ours is empty.
func translate(flag *pflag.Flag, theirs, ours string) {
	inner := flag.Value
	flag.Value = &flagValue{set: func(text string) error {
		switch {
		case text != theirs:
			return inner.Set(text)
		case ours != "":
			return inner.Set(ours)
		}
		return nil
	}}
}

func symfonyConsumeCommand(e *env) *cobra.Command {
	cmd := consumeCommand(e)
	flags, consume := cmd.Flags(), cmd.RunE
	translate(flags.Lookup("failure-limit"), "0", "")
	acceptKeepalive(flags)
	accept(flags, "no-reset", "", "there are no services to reset")
	accept(flags, "bus", "b", "there is one bus").NoOptDefVal = ""
	accept(flags, "fetch-size", "", "a worker sizes its own claims").NoOptDefVal = ""
	excluded := flags.StringArray("exclude-receivers", nil, "with --all, leave out the transport `NAME`")
	flags.Var(&flagValue{set: func(string) error {
		return errors.New("a transport is consumed whole; give the queue a transport of its own")
	}}, "queues", "not supported")

	cmd.RunE = func(cmd *cobra.Command, transports []string) (err error) {
		if len(*excluded) == 0 {
			return consume(cmd, transports)
		}
		if !flags.Changed("all") || len(transports) > 0 {
			return errors.New("--exclude-receivers goes with --all, and with no names")
		}
		if transports, err = e.allBut(cmd, *excluded); err != nil {
			return err
		}
		return errors.Join(flags.Set("all", "false"), consume(cmd, transports))
	}
	return cmd
}

func (e *env) allBut(cmd *cobra.Command, excluded []string) (names []string, err error) {
	err = e.withApp(inspect, func(_ context.Context, a *app.App, _ []string) error {
		names = slices.DeleteFunc(a.Consumable(), func(name string) bool { return slices.Contains(excluded, name) })
		if len(names) == 0 {
			return errors.New("--exclude-receivers leaves no transport to consume")
		}
		return nil
	})(cmd, nil)
	return names, err
}

// symfonyStatsCommand only warns of an unknown name, as Symfony's does.
func symfonyStatsCommand(e *env) *cobra.Command {
	cmd := countCommand(e, func(unknown error) error {
		e.notef("%v", unknown)
		return nil
	})
	translate(cmd.Flags().Lookup("format"), "txt", "text")
	return cmd
}

func setupTransportsCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "setup-transports [TRANSPORT]",
		Short: "Run migrate, and create Symfony's table if it is missing",
		Args:  argCount(0, 1),
		RunE: e.withApp(create, func(ctx context.Context, a *app.App, args []string) error {
			tables := a.SymfonyTables()
			if len(args) > 0 {
				t, ok := a.Bus.Transport(args[0])
				if !ok {
					return fmt.Errorf("there is no transport %.60q; `worker check` lists them", args[0])
				}
				tables = slices.DeleteFunc(tables, func(table *doctrine.Store) bool { return t.Store != table })
			}
			if _, err := a.Migrate(ctx); err != nil {
				return err
			}
			e.printf("The tables in %s are up to date.\n", a.Store)
			for _, table := range tables {
				if err := table.Migrate(ctx); err != nil {
					return err
				}
				e.printf("The %s is there.\n", table)
			}
			return nil
		}),
	}
}
