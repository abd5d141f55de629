package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func reloadTo(err error, pools ...Pool) Options {
	return Options{Hooks: Hooks{Reload: func(context.Context) ([]Pool, error) { return pools, err }}}
}

func TestReloadRetiresOldWorkersOnlyWhenNewOnesAreReady(t *testing.T) {
	r := newRig(t)
	r.run(Options{}, r.pool("", 2))
	old := r.awaitState(Running, 2)

	r.hold("ready")
	r.Reload()
	r.awaitEvents("started", 4)
	r.awaitTurns(3)
	equal(t, "the old ones serve", slices.Equal(r.inState(Outdated), old), true)

	r.release("ready")
	for _, exit := range r.awaitExits(2) {
		if !slices.Contains(old, exit.PID) || !exit.Planned || exit.Reason != "reload" {
			t.Errorf("got %+v, want an old worker to leave for the reload", exit)
		}
	}
	r.awaitState(Running, 2)
}

// Fault 53: three deploys pass while one long message runs, and it is left to finish.
func TestLongWorkOutlastsReloadsAndGrace(t *testing.T) {
	r := newRig(t)
	r.hold("work")
	pool := r.pool("", 1)
	pool.Grace = 0
	r.run(Options{}, pool)

	for deploy := 1; deploy <= 3; deploy++ {
		r.awaitState(Running, 1)
		r.Reload()
		r.awaitEvents("retired", deploy)
	}
	r.awaitTurns(3)
	r.release("work")
	r.awaitEvents("finished", 3)
	equal(t, "signalled", len(r.events("signalled")), 0)
}

func TestReloadAtTheCapKeepsTheOldWorkerServing(t *testing.T) {
	r := newRig(t)
	r.hold("work")
	pool := r.pool("", 1)
	pool.MaxLingering = 1
	r.run(Options{}, pool)
	r.awaitState(Running, 1)
	r.Reload()
	r.awaitEvents("retired", 1)

	r.Reload()
	r.awaitState(Outdated, 1)
	r.awaitTurns(3)
	equal(t, "status", r.Status().Line(), "main: 0/1 running, 1 outdated, 1 leaving")
	r.release("work")
	r.awaitExits(2)
	r.awaitState(Running, 1)
}

func TestRefusedReloadKeepsTheWorkers(t *testing.T) {
	for want, opts := range map[string]Options{
		"line 3: unknown key":                  reloadTo(errors.New("line 3:\nunknown key")),
		`pool "x" has no command: give it one`: reloadTo(nil, Pool{Name: "x", Min: 1}),
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			r.run(opts, r.pool("", 1))
			r.awaitState(Running, 1)
			r.Reload()
			r.until("it is refused", func() bool { return r.Status().ReloadError != "" })
			equal(t, "status", r.Status().Line(), "main: 1/1 running; reload refused: "+want)
		})
	}
}

func TestReleaseThatCannotStartLeavesTheOldOneServing(t *testing.T) {
	r := newRig(t)
	broken := r.pool("", 1)
	broken.Command = []string{"false"}
	r.run(reloadTo(nil, broken), r.pool("", 1))
	old := r.awaitState(Running, 1)

	r.Reload()
	r.awaitExits(3)
	equal(t, "the old one serves", slices.Equal(r.inState(Outdated), old), true)
}

func TestReloadAddsAndRemovesPools(t *testing.T) {
	r := newRig(t)
	added := r.pool("", 2)
	added.Name = "added"
	r.run(reloadTo(nil, added), r.pool("", 1))
	r.awaitState(Running, 1)

	r.Reload()
	r.until("only the new pool runs", func() bool { return r.Status().Line() == "added: 2/2 running" })
	equal(t, "reason", r.awaitExits(1)[0].Reason, "pool removed")
}

// Fault 41: after a deploy moves a symlink, new workers run what it points to now.
func TestNewWorkersFollowAMovedSymlink(t *testing.T) {
	r := newRig(t)
	for _, release := range []string{"v1", "v2"} {
		check(os.WriteFile(r.path(release), []byte("#!/bin/sh\necho "+release+" $$ >>journal; exec sleep 600\n"), 0o700))
	}
	check(os.Symlink("v1", r.path("current")))
	pool := r.foreign("")
	pool.Command = []string{r.path("current")}
	r.run(Options{}, pool)
	r.awaitEvents("v1", 1)

	check(os.Symlink("v2", r.path("next")))
	check(os.Rename(r.path("next"), r.path("current")))
	r.Restart()
	r.awaitEvents("v2", 1)
}

func TestPoolGrowsWithTheWaitAndShrinksByRetiring(t *testing.T) {
	r := newRig(t)
	var load atomic.Pointer[Load]
	load.Store(&Load{Wait: time.Minute})
	pool := r.pool("", 1)
	pool.Max = 2
	r.run(Options{Hooks: Hooks{Load: func(context.Context, string) (Load, error) { return *load.Load(), nil }}}, pool)
	r.awaitState(Running, 2)

	load.Store(&Load{Idle: true})
	r.until("it shrinks", func() bool {
		r.post(r.done, func() { r.pools[0].idleSince = time.Now().Add(-scaleDownIdle) })
		return len(r.exited()) > 0
	})
	equal(t, "reason", r.exited()[0].Reason, "scaled down")
	equal(t, "finished its work", len(r.events("finished")), 1)
	r.until("one is left", func() bool { return r.Status().Line() == "main: 1/1 running" })
}

func TestWatchReloadsForChangesInNewFolders(t *testing.T) {
	r := newRig(t)
	src := t.TempDir()
	r.run(Options{Watch: []string{src}}, r.pool("", 1))
	r.awaitState(Running, 1)

	check(os.MkdirAll(src+"/a/b", 0o700))
	r.awaitExits(1)
	check(os.WriteFile(src+"/a/b/handler.php", nil, 0o600))
	r.awaitExits(2)
}

func TestWatchLeavesOutWhatIsNotSource(t *testing.T) {
	r := newRig(t)
	check(os.MkdirAll(r.path(".app/.git"), 0o700))
	check(os.WriteFile(r.path("config.yaml"), nil, 0o600))
	database := func(path string) bool { return strings.HasPrefix(path, r.path(".app/queue.db")) }
	w := must(newWatcher([]string{r.path(".app"), r.path("config.yaml")}, database, slog.Default()))
	defer func() { check(w.files.Close()) }()

	for name, want := range map[string]bool{
		"config.yaml": true, ".app/main.go": true, ".app/a/b.go": true,
		"config.yaml.bak": false, ".app/.git/index": false, ".app/a/.b.swp": false, ".app/main.go~": false, ".app/queue.db-wal": false,
	} {
		equal(t, name, w.covers(r.path(name)), want)
	}
	equal(t, "watches .git", slices.Contains(w.files.WatchList(), r.path(".app/.git")), false)
}

func TestWatchingAMissingPathFailsBeforeAnythingStarts(t *testing.T) {
	r := newRig(t)
	err := must(New(Options{Pools: []Pool{r.pool("", 1)}, Watch: []string{r.path("typo")}})).Run(t.Context())
	if !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v, want a missing file", err)
	}
	equal(t, "started", len(r.events("started")), 0)
}
