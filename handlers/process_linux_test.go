package handlers

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
)

// family starts five processes that ignore SIGTERM and hold the output open:
// one in the group, an orphan in it, one in its own session with no environment,
// an orphan in its own session, and the root.
const family = `stay='trap "" TERM; echo $$ >>pids; exec sleep 100'
	sh -c "$stay" & (env -i sh -c "$stay" &); env -i setsid sh -c "$stay" & (setsid sh -c "$stay" &)
	trap 'echo terminated >&2; exit 0' TERM; echo $$ >>pids; wait`

func alive(pid string) bool {
	proc, err := procfs.NewProc(must(strconv.Atoi(pid)))
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State != "Z"
}

func waitForPids(t *testing.T, dir string, count int) (pids []string) {
	testenv.Eventually(t, "the processes to start", func() bool {
		pids = strings.Fields(read(dir, "pids"))
		return len(pids) == count
	})
	return pids
}

func TestCancellingEndsTheWholeTree(t *testing.T) {
	for name, handler := range map[string]func(*testing.T, Command) messenger.HandlerFunc{
		"exec": func(_ *testing.T, c Command) messenger.HandlerFunc { return NewExec(c).Handle },
		"pipe": func(t *testing.T, c Command) messenger.HandlerFunc { return newPipe(t, c, 0).Handle },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := sh(family)
			c.Dir = t.TempDir()
			bystander := sh(`echo $$ >pids; exec sleep 100`)
			bystander.Dir = t.TempDir()
			ctx, cancel := context.WithCancel(t.Context())
			result, handle := make(chan error), handler(t, c)
			go func() { result <- handle(ctx, received(largeBody)) }()
			pids := waitForPids(t, c.Dir, 5)
			go NewExec(bystander).Handle(t.Context(), received(`{}`)) //nolint:errcheck // it ends with the test
			other := waitForPids(t, bystander.Dir, 1)[0]

			cancel()
			err := <-result
			expect(t, err, "retry", "was stopped", "terminated")
			equal(t, "is a cancellation", errors.Is(err, context.Canceled), true)
			for _, pid := range pids {
				equal(t, "alive", alive(pid), false)
			}
			equal(t, "another handler's command is alive", alive(other), true)
		})
	}
}

func TestCommandDiesWithAKilledWorker(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv("HANDLERS_TEST_WORKER"); dir != "" {
		c := sh(`echo $$ >pids; exec sleep 100`)
		c.Dir = dir
		t.Fatal(NewExec(c).Handle(t.Context(), received(`{}`)))
	}
	dir := t.TempDir()
	worker := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	worker.Env = append(os.Environ(), "HANDLERS_TEST_WORKER="+dir)
	if err := worker.Start(); err != nil {
		t.Fatal(err)
	}
	pid := waitForPids(t, dir, 1)[0]
	if err := worker.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	expect(t, worker.Wait(), "retry", "killed")
	testenv.Eventually(t, "the command to die", func() bool { return !alive(pid) })
}

func TestPipeCloseClosesStdinAndThenKills(t *testing.T) {
	t.Parallel()
	c := sh(`echo $$ >pids; while read -r line; do ` + done + `; done; echo yes >eof; trap "" TERM; exec sleep 100`)
	c.Dir = t.TempDir()
	p := NewPipe(c, 0)
	expect(t, p.Handle(t.Context(), received(`{}`)), "done")
	p.Close()
	equal(t, "saw the end of stdin", read(c.Dir, "eof"), "yes\n")
	equal(t, "alive", alive(waitForPids(t, c.Dir, 1)[0]), false)
	expect(t, p.Handle(t.Context(), received(`{}`)), "retry", "closed")
}
