package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/config"
)

func initCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a config.yaml that works as it is",
		Args:  argCount(0, 0),
		RunE: func(*cobra.Command, []string) error {
			path := cmp.Or(e.configFlag, os.Getenv("WORKER_CONFIG"), "config.yaml")
			switch err := writeNewFile(path, config.Starter); {
			case errors.Is(err, fs.ErrExist):
				return fmt.Errorf("%s already exists; edit it, or name a new file with --config", path)
			case err != nil:
				return fmt.Errorf("cannot write the config: %w; name a file in a folder that you can write to with --config", err)
			}
			e.printf("Wrote %s. Next:\n\n", printable(path))
			if e.configFlag != "" { // which the next commands would not find by themselves
				e.printf("  export WORKER_CONFIG='%s'\n", printable(strings.ReplaceAll(path, "'", `'\''`)))
			}
			e.printf("  worker dispatch coffee.order '{\"size\":\"large\"}'\n  worker supervise\n")
			return nil
		},
	}
}

func writeNewFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // it has no secrets, and the service's user must read it
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // half a file would stand in the way of another try
	}
	return err
}
