// Package version names this build.
package version

import (
	"cmp"
	"runtime/debug"
)

// release takes the place of what the toolchain recorded. Set it with
//
//	-ldflags "-X github.com/messenger/messenger/internal/version.release=v1.2.3"
var release string

// String returns the version of the main module, which in a user's own binary is theirs.
func String() string {
	var recorded string
	if build, ok := debug.ReadBuildInfo(); ok {
		recorded = build.Main.Version
	}
	return cmp.Or(release, recorded, "(devel)")
}
