package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
)

func checkCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the config, and print its routes and handlers",
		Long:  "Validate the config, and print its transports, routes, handlers and pools. It needs no database.",
		Args:  argCount(0, 0),
	}
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return e.check(cmd.Context(), format) }
	return cmd
}

func (e *env) check(ctx context.Context, format *format) (err error) {
	c, err := e.loadConfig()
	if err != nil {
		return err
	}
	if err := c.Check(); err != nil {
		return err
	}
	a, err := e.open(ctx, c, inspect|handle)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	if err := a.CheckTransports(usableTransports(c)...); err != nil {
		return err
	}
	if len(c.Pools) > 0 {
		if err := checkPools(a, nil); err != nil {
			return err
		}
	}

	report := newCheckReport(a)
	if err := format.print(e.stdout, report, report.text); err != nil {
		return err
	}
	for _, warning := range report.Warnings {
		e.notef("warning: %s", warning)
	}
	return nil
}

// configWarnings finds what is valid, since another program may do that part, but is more often a slip.
func configWarnings(a *app.App) []string {
	warnings := []string{}
	for _, route := range a.Config.Routes {
		if !hasHandler(a.Bus, route.Pattern) && !leftToPHP(a.Config, route) {
			warnings = append(warnings, "the route "+route.Pattern+" has no handler; add one under handlers, unless another program has it")
		}
	}
	for _, h := range a.Config.Handlers {
		if !isPattern(h.Type) && len(a.Bus.Route(h.Type)) == 0 {
			warnings = append(warnings, "the type "+h.Type+" has a handler but no route; add one under routing, unless its producer names the transport")
		}
	}
	return slices.Compact(warnings)
}

// hasHandler takes a pattern as served if it might be by any handler.
func hasHandler(bus *messenger.Bus, pattern string) bool {
	if handled := bus.Handles(pattern); handled || !isPattern(pattern) {
		return handled
	}
	route, _ := messenger.New(messenger.Options{}) // no options, so no error
	route.AllowNoHandler(pattern)
	return slices.ContainsFunc(bus.Handlers(), func(h messenger.HandlerInfo) bool { return route.Handles(h.Type) })
}

func isPattern(messageType string) bool { return strings.ContainsAny(messageType, "*#") }
