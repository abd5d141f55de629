package tests_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// These tests compile, so only the long suite runs them.

const module = "github.com/messenger/messenger"

// cloneCheckout returns the environment in which Go fetches the module from a
// clone of what is committed here.
func cloneCheckout(t *testing.T) (env []string) {
	t.Helper()
	rig.OnlyLong(t)
	clone := filepath.Join(t.TempDir(), "messenger")
	rig.Command(t, "..", nil, testenv.Require(t, "git", "git"), "clone", "--quiet", ".", clone)
	downloads := filepath.Join(strings.TrimSpace(rig.Command(t, "", nil, "go", "env", "GOMODCACHE")), "cache", "download")
	return []string{
		"GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file",
		// A module cache of its own keeps the clone out of the developer's, which supplies the dependencies.
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off",
		"GOPROXY=file://" + downloads + "," + strings.TrimSpace(rig.Command(t, "", nil, "go", "env", "GOPROXY")),
	}
}

func TestGoInstallFromACloneGivesAWorkingWorker(t *testing.T) {
	bin := t.TempDir()
	rig.Command(t, bin, append(cloneCheckout(t), "GOBIN="+bin), "go", "install", module+"/cmd/worker@latest")

	worker, dir := filepath.Join(bin, "worker"), t.TempDir()
	wantText(t, "the version", rig.Command(t, dir, nil, worker, "version"), "worker v")
	rig.Command(t, dir, nil, worker, "init")
	rig.Command(t, dir, nil, worker, "dispatch", "coffee.order", `"latte"`)
	wantText(t, "the log", rig.Command(t, dir, nil, worker, "consume", "high", "--limit", "1"), "brewing", "latte")
}

func TestAnOutsideModuleBuildsItsOwnWorker(t *testing.T) {
	env, dir := cloneCheckout(t), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/outside")); err != nil {
		t.Fatal(err)
	}
	rig.Command(t, dir, env, "go", "mod", "init", "example.com/outside")
	rig.Command(t, dir, env, "go", "get", module+"/cli@latest")
	rig.Command(t, dir, env, "go", "build", "-o", "outside")

	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		s := rig.New(t, dsn, onePool)
		s.Program = filepath.Join(dir, "outside")
		s.Must("dispatch", "greet", `{"Name": "world"}`)
		supervisor := s.Start("supervise")
		supervisor.AwaitLog("hello, world")
		supervisor.Stop()
	})
}

// Fault 39: the binary is built without cgo. PostgreSQL works, and SQLite says what it needs.
func TestABuildWithoutCgoServesPostgresAndExplainsSQLite(t *testing.T) {
	rig.OnlyLong(t)
	worker := filepath.Join(t.TempDir(), "worker")
	rig.Command(t, "..", []string{"CGO_ENABLED=0"}, "go", "build", "-o", worker, "./cmd/worker")
	const config = oneTransport + "handlers: {greet: {exec: [cat]}}"

	s := rig.New(t, testenv.Database(t), config)
	s.Program = worker
	s.Must("dispatch", "greet", `"world"`)
	wantText(t, "the log", s.Must("consume", "--limit", "1").Stderr, "world", "handled=1")

	s = rig.New(t, testenv.SQLite(t), config)
	s.Program = worker
	for _, command := range []string{"dispatch greet", "consume", "demo"} {
		wantRefusal(t, s.Run(strings.Fields(command)...), "CGO_ENABLED=1")
	}
}
