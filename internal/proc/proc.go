// Package proc measures and ends families of operating-system processes.
//
// It is complete on Linux. Elsewhere it sees only the calling process and
// process groups.
package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Executable returns the absolute path that this program was started by.
// Unlike os.Executable it keeps symlinks, so that starting the path again runs
// the release that a "current" link points to by then.
func Executable() (string, error) {
	path, err := exec.LookPath(os.Args[0])
	if err != nil {
		return "", fmt.Errorf("find this program (start it by its full path): %w", err)
	}
	return filepath.Abs(path)
}

// WithoutSystemd removes the variables with which a child could speak for the service.
func WithoutSystemd(env []string) []string {
	return slices.DeleteFunc(env, func(variable string) bool {
		return strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "WATCHDOG_")
	})
}
