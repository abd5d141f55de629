//go:build !linux

package proc

import "syscall"

// A Tree is a process group: without /proc, those that leave it cannot be found.
type Tree struct{ root int }

// NewTree has no use for the mark without Linux.
func NewTree(root int, _ string) *Tree { return &Tree{root: root} }

// Signal sends a signal to each member, and reports whether there was one.
func (t *Tree) Signal(signal syscall.Signal) bool { return syscall.Kill(-t.root, signal) == nil }
