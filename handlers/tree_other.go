//go:build !linux

package handlers

import "syscall"

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// A tree is a process group: without /proc, those that leave it cannot be found.
type tree struct{ root int }

func newTree(root int, _ string) *tree { return &tree{root: root} }

// signal sends a signal to each member, and reports whether there was one.
func (t *tree) signal(signal syscall.Signal) bool { return syscall.Kill(-t.root, signal) == nil }
