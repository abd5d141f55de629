package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/deploy"
	"github.com/messenger/messenger/internal/proc"
)

func systemdCommand(e *env) *cobra.Command {
	var account string
	cmd := &cobra.Command{
		Use:     "systemd",
		Short:   "Print a systemd unit for this binary and config",
		Example: "  worker systemd | sudo tee /etc/systemd/system/worker.service\n  sudo systemctl enable --now worker",
		Args:    argCount(0, 0),
		RunE: func(*cobra.Command, []string) error {
			unit, err := e.unit(account)
			if err != nil {
				return err
			}
			text, err := unit.Render()
			e.printf("%s", text)
			return err
		},
	}
	cmd.Flags().StringVar(&account, "user", "", "the `NAME` of the user that the service runs as (default you)")
	return cmd
}

func (e *env) unit(account string) (unit deploy.Unit, err error) {
	c, err := e.loadConfig()
	if err != nil {
		return unit, err
	}
	unit = deploy.Unit{Config: c.Path, Grace: c.Grace, User: cmp.Or(account, os.Getenv("SUDO_USER"))}
	if file, ok := c.SQLiteFile(); ok {
		unit.Writable = []string{filepath.Dir(file)}
	}
	if unit.User == "" {
		me, err := user.Current()
		if err != nil {
			return unit, fmt.Errorf("cannot tell who you are: %w; name the service's user with --user", err)
		}
		unit.User = me.Username
	}
	if unit.User == "root" && account == "" {
		e.notef("the service would run as root; name another user with --user")
	}
	if c.Check() != nil {
		e.notef("the config has unset ${NAME}s; `worker check` lists them, and env_file can set them")
	}
	unit.Binary, err = proc.Executable()
	return unit, err
}
