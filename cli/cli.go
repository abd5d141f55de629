// Package cli is the worker binary. An application's own main calls [Main] to
// get every command, with its Go handlers in them.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/internal/version"
)

// Setup registers an application's handlers, middleware and observers. Only the
// commands that need handlers call it.
type Setup func(ctx context.Context, a *app.App) error

// Main runs the command that the process's arguments name, and exits. setup may be nil.
func Main(setup Setup) {
	e := &env{setup: setup, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(e.execute(context.Background(), os.Args[1:]))
}

// A group is one heading of the help text.
type group struct {
	title    string
	commands []*cobra.Command
}

func commandGroups(e *env) []group {
	return []group{
		{"Get started:", []*cobra.Command{
			demoCommand(e),
			initCommand(e),
			checkCommand(e),
			systemdCommand(e),
			versionCommand(e),
		}},
		{"Send and handle messages:", []*cobra.Command{
			dispatchCommand(e),
			consumeCommand(e),
			superviseCommand(e),
			scheduleCommand(e),
			lockCommand(e),
		}},
		{"Operate:", []*cobra.Command{
			dashboardCommand(e),
			statsCommand(e),
			workersCommand(e),
			stopWorkersCommand(e),
			showCommand(e),
			cancelCommand(e),
			rerunCommand(e),
			pauseCommand(e),
			resumeCommand(e),
			failedCommand(e),
			migrateCommand(e),
			doctorCommand(e),
		}},
		{"As Symfony spells them:", symfonyCommands(e)},
	}
}

// An exitStatus is an error that ends the process with that status, and prints nothing.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func (e *env) execute(ctx context.Context, args []string) (status int) {
	root := rootCommand(e)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	printError(e.stderr, err)
	return 1
}

func rootCommand(e *env) *cobra.Command {
	root := &cobra.Command{
		Use:     "worker",
		Short:   "A message bus and job queue on PostgreSQL or SQLite",
		Version: version.String(),
		Args:    cobra.ArbitraryArgs,
		RunE:    helpOrUnknown,
		PersistentPreRun: func(*cobra.Command, []string) {
			e.log = newLogger(e.stderr, slog.LevelInfo, e.verbosity)
		},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(e.stdin)
	root.SetOut(e.stdout)
	root.SetErr(e.stderr)
	root.SetFlagErrorFunc(explainFlagError)
	root.PersistentFlags().StringVarP(&e.configFlag, "config", "c", "",
		"the config `FILE` (default $WORKER_CONFIG, ./config.yaml or /etc/worker/config.yaml)")
	root.PersistentFlags().CountVarP(&e.verbosity, "verbose", "v", "log more; -vv logs each message's whole life")

	cobra.EnableCommandSorting = false
	for _, g := range commandGroups(e) {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title})
		for _, command := range g.commands {
			command.GroupID = g.title
			root.AddCommand(command)
		}
	}
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.RunE = cobra.ArbitraryArgs, helpOrUnknown
	}
	return root
}

func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, RunE: helpOrUnknown}
	cmd.AddCommand(children...)
	return cmd
}

// helpOrUnknown is the RunE of a command that only holds others.
func helpOrUnknown(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return fmt.Errorf("there is no command %.60q; %s", args[0], suggest.Hint(args[0], names))
}

// printError gives each of several joined errors a line.
func printError(w io.Writer, err error) {
	prefix := "worker: "
	if isJournal(w) {
		prefix = priorityPrefix(slog.LevelError) + prefix
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		_, _ = fmt.Fprintln(w, prefix+printable(line))
	}
}
