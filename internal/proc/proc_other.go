//go:build !linux

package proc

import (
	"errors"
	"syscall"
)

// OwnResident returns the peak resident bytes of this process alone, in the unit
// that macOS reports.
func OwnResident() (int64, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Maxrss, err
}

// DescendantsResident sees no other process without Linux.
func DescendantsResident() (int64, error) { return 0, nil }

// SessionResident needs Linux.
func SessionResident([]int) (map[int]int64, error) {
	return nil, errors.ErrUnsupported
}

// EndSession kills the leader's process group, unless the caller is in it.
func EndSession(leader int) error {
	if leader == syscall.Getpgrp() {
		return nil
	}
	if err := syscall.Kill(-leader, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// TermWithParent does nothing without Linux.
func TermWithParent(*syscall.SysProcAttr) {}

// KillWithParent does nothing without Linux.
func KillWithParent(*syscall.SysProcAttr) {}
