package proc

import (
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
)

// A Tree is a process and all that it started. A descendant that left the
// process group is known by its parent or, once orphaned, by a mark in its environment.
type Tree struct {
	root    int
	mark    string
	born    uint64         // when the root started; no member is older
	members map[int]uint64 // start times by pid, which tell a member from a later owner of its pid
}

// NewTree must be called before the root is reaped. The mark is a NAME=VALUE
// that only the root was started with.
func NewTree(root int, mark string) *Tree {
	t := &Tree{root: root, mark: mark, members: map[int]uint64{}}
	if process, err := procfs.NewProc(root); err == nil {
		if stat, err := process.Stat(); err == nil {
			t.born = stat.Starttime
			t.members[root] = stat.Starttime
		}
	}
	return t
}

// Signal sends a signal to each live member, and reports whether there was one.
func (t *Tree) Signal(signal syscall.Signal) bool {
	live := t.scan() // first, while parents still link their children to the root
	inGroup := syscall.Kill(-t.root, signal) == nil
	for _, stat := range live {
		if stat.PGRP != t.root {
			_ = syscall.Kill(stat.PID, signal) // it may just have ended
		}
	}
	// With no /proc the group is all that we know of. With it, we can tell zombies apart.
	return len(live) > 0 || inGroup && len(t.members) == 0
}

// scan finds the live members, and remembers them for when their parents are gone.
func (t *Tree) scan() (live []procfs.ProcStat) {
	children := map[int][]procfs.ProcStat{}
	all, _ := list(func(int) bool { return true })
	for _, stat := range all {
		switch {
		case stat.Starttime < t.born:
		case t.owns(stat):
			live = append(live, stat)
		default:
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for i := 0; i < len(live); i++ {
		t.members[live[i].PID] = live[i].Starttime
		live = append(live, children[live[i].PID]...)
	}
	return live
}

func (t *Tree) owns(stat procfs.ProcStat) bool {
	if born, known := t.members[stat.PID]; known && born == stat.Starttime || stat.PGRP == t.root {
		return true
	}
	process, err := procfs.NewProc(stat.PID)
	if err != nil {
		return false
	}
	env, _ := process.Environ() // unreadable for another user's process
	return slices.Contains(env, t.mark)
}
