//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// releases are two copies of the program, and a link to the current one.
type releases struct {
	dir string

	mu       sync.Mutex
	deployed int
}

func (r *releases) install(ctx context.Context, program string) error {
	// Written by this process, a copy could be busy: a concurrent fork inherits its descriptor.
	const script = `for release in 0 1; do mkdir release-$release && cp "$0" release-$release/$1 && ln release-$release/$1 release-$release/$2 || exit; done`
	cmd := exec.CommandContext(ctx, "sh", "-c", script, program, appRole, producerRole)
	cmd.Dir = r.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot install %s: %w: %s", program, err, out)
	}
	return r.deploy()
}

func (r *releases) deploy() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deployed++
	next := filepath.Join(r.dir, "next")
	if err := os.Symlink(fmt.Sprint("release-", r.deployed%2), next); err != nil {
		return err
	}
	return os.Rename(next, filepath.Join(r.dir, "current"))
}

func (r *releases) program(role string) string { return filepath.Join(r.dir, "current", role) }
