package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/messenger/messenger/internal/suggest"
)

// parsedFlag is a flag that parse reads into target. Name its value in the
// usage text, in backquotes.
func parsedFlag[T any](target *T, parse func(string) (T, error)) pflag.Value {
	return &flagValue{set: func(text string) (err error) {
		*target, err = parse(text)
		return err
	}}
}

// positiveFlag is parsedFlag for a limit, where zero would be taken for none.
func positiveFlag[T int | int64 | time.Duration](target *T, parse func(string) (T, error)) pflag.Value {
	return parsedFlag(target, func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value == 0 || strings.HasPrefix(text, "-") {
			err = errors.New("it must be above zero; give more, or leave the flag out")
		}
		return value, err
	})
}

type flagValue struct {
	text string
	set  func(string) error
}

func (v *flagValue) Set(text string) error {
	v.text = text
	return v.set(text)
}

func (v *flagValue) String() string { return v.text }
func (v *flagValue) Type() string   { return "value" }

func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if invalid.GetFlag().NoOptDefVal != "" {
			return fmt.Errorf("--%s takes no value; give it alone, or leave it out", invalid.GetFlag().Name)
		}
		return fmt.Errorf("--%s %.60q: %w", invalid.GetFlag().Name, invalid.GetValue(), invalid.Unwrap())
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var known []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				known = append(known, "--"+f.Name)
			}
		})
		return fmt.Errorf("%w; %s", err, suggest.Hint("--"+unknown.GetSpecifiedName(), known))
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// argCount accepts from least to most arguments, and otherwise shows the command's form.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; write `%s`", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("%.60q is one argument too many; write `%s`, and quote what has spaces", args[most], cmd.UseLine())
		}
		return nil
	}
}

// textFlag refuses an empty value: an unset shell variable must not widen a command to everything.
func textFlag(target *string) pflag.Value {
	return parsedFlag(target, func(text string) (string, error) {
		if text == "" {
			return "", errors.New("it is empty; give it a value, or leave it out")
		}
		return text, nil
	})
}
