package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
)

func migrateCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Create or update the tables",
		Long:  "Create or update the tables. Their first use does the same, unless the config has auto_setup: false.",
		Args:  argCount(0, 0),
		RunE: e.withApp(create, func(ctx context.Context, a *app.App, _ []string) error {
			applied, err := a.Migrate(ctx)
			switch {
			case err != nil:
				return err
			case applied == 0:
				e.printf("The tables in %s are already up to date.\n", a.Store)
			default:
				e.printf("The tables in %s are now up to date.\n", a.Store)
			}
			return nil
		}),
	}
}
