package testenv_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
)

// inChild tells a test that it is the copy which its parent watches.
var inChild = os.Getenv("TESTENV_CHILD") != ""

func rerun(t *testing.T, env ...string) string {
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(env, "TESTENV_CHILD=1")
	out, _ := cmd.Output() // the child is meant to fail, and its output says how
	return string(out)
}

func TestServerAndFilesEndWithAKilledTest(t *testing.T) {
	if inChild {
		server := testenv.NewPostgres(t, testenv.PostgresOptions{})
		fmt.Println("started", server.Addr(), query(t, server.DSN(), "SHOW data_directory"))
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	}
	t.Parallel()
	testenv.Database(t) // skips if PostgreSQL is missing
	output := rerun(t, os.Environ()...)
	_, started, found := strings.Cut(output, "started ")
	if !found {
		t.Fatal(output)
	}
	addr, dir, _ := strings.Cut(strings.TrimSpace(started), " ")
	testenv.Eventually(t, "the server to end", func() bool { return !listening(addr) })
	testenv.Eventually(t, "its files to go", func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
}

func TestMissingProgramSkipsUnlessRequired(t *testing.T) {
	if inChild {
		testenv.Require(t, "espresso", "espresso-machine")
		return
	}
	t.Parallel()
	for env, verdict := range map[string]string{"CI=": "SKIP", "CI=true": "FAIL", "MESSENGER_REQUIRE_SERVERS=1": "FAIL"} {
		output := rerun(t, env)
		if !strings.Contains(output, "--- "+verdict) || !strings.Contains(output, "apt-get install espresso-machine") {
			t.Errorf("with %s, want %s and how to install, got:\n%s", env, verdict, output)
		}
	}
}
