package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/internal/version"
)

func versionCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  argCount(0, 0),
		Run: func(*cobra.Command, []string) {
			e.printf("worker %s (%s, %s/%s)\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
