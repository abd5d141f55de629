package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// endPatience bounds the wait for a process that is stuck in the kernel. With
// SIGKILL pending, it runs none of its own code again.
const endPatience = 500 * time.Millisecond

// DescendantsResident returns the resident bytes of this process's descendants.
// If it has any, this reads every process on the host, which takes milliseconds.
func DescendantsResident() (int64, error) {
	if childless() {
		return 0, nil
	}
	stats, err := list(func(int) bool { return true })
	if err != nil {
		return 0, err
	}
	return residentBelow(stats, os.Getpid()), nil
}

// OwnResident returns the resident bytes of this process alone.
func OwnResident() (int64, error) {
	self, err := procfs.Self()
	if err != nil {
		return 0, err
	}
	stat, err := self.Stat()
	return int64(stat.ResidentMemory()), err
}

func childless() bool {
	const peek = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT
	return errors.Is(unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), peek, nil), unix.ECHILD)
}

func residentBelow(stats []procfs.ProcStat, parent int) int64 {
	var bytes int64
	for _, stat := range stats {
		if stat.PPID == parent {
			bytes += ownResident(stat, stats) + residentBelow(stats, stat.PID)
		}
	}
	return bytes
}

// SessionResident returns the resident bytes of each leader's whole session.
func SessionResident(leaders []int) (map[int]int64, error) {
	stats, err := members(leaders...)
	bytes := make(map[int]int64, len(leaders))
	for _, stat := range stats {
		bytes[stat.Session] += ownResident(stat, stats)
	}
	return bytes, err
}

// ownResident counts nothing for a process whose address space is the very size
// of its parent's. Between fork and exec it shows the parent's memory, and a
// worker that starts a command must not seem to double.
func ownResident(stat procfs.ProcStat, family []procfs.ProcStat) int64 {
	if slices.ContainsFunc(family, func(parent procfs.ProcStat) bool {
		return parent.PID == stat.PPID && parent.VSize == stat.VSize
	}) {
		return 0
	}
	return int64(stat.ResidentMemory())
}

// EndSession kills every process in the leader's session, but for the caller,
// and waits until they are dead. It looks again after each round, as one may
// have forked meanwhile.
func EndSession(leader int) error {
	deadline := time.Now().Add(endPatience)
	for {
		stats, err := members(leader)
		stats = slices.DeleteFunc(stats, func(stat procfs.ProcStat) bool { return stat.PID == os.Getpid() })
		if err != nil || len(stats) == 0 {
			return err
		}
		for _, stat := range stats {
			_ = unix.Kill(stat.PID, unix.SIGKILL) // a survivor shows in the next round
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d (%s) outlives SIGKILL", stats[0].PID, stats[0].Comm)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// TermWithParent has the kernel send SIGTERM to the process started with attr
// when the starting thread ends. The caller must stay locked to that thread.
func TermWithParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGTERM
}

// KillWithParent is [TermWithParent] with SIGKILL.
func KillWithParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
}

func members(leaders ...int) ([]procfs.ProcStat, error) {
	return list(func(pid int) bool {
		session, err := unix.Getsid(pid)
		return err == nil && slices.Contains(leaders, session)
	})
}

// list reads the wanted processes that are alive.
func list(wanted func(pid int) bool) ([]procfs.ProcStat, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	var stats []procfs.ProcStat
	for _, process := range all {
		if !wanted(process.PID) {
			continue
		}
		// An error means that it has just gone. A zombie with threads left still runs them.
		if stat, err := process.Stat(); err == nil && (stat.State != "Z" || stat.NumThreads > 1) {
			stats = append(stats, stat)
		}
	}
	return stats, nil
}
