package handlers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
)

const done = `echo '{"id":7,"status":"done"}' >&3`

func newPipe(t testing.TB, c Command, processes int) *Pipe {
	p := NewPipe(c, processes)
	t.Cleanup(func() { p.Close() })
	return p
}

// loop runs step for each $line, and notes each start in the file pids.
func loop(t *testing.T, step string) Command {
	c := sh(`echo $$ >>pids; while read -r line; do ` + step + `; done`)
	c.Dir = t.TempDir()
	return c
}

func starts(c Command) int { return len(strings.Fields(read(c.Dir, "pids"))) }

func TestPipeWritesOneLineToOneProcess(t *testing.T) {
	t.Parallel()
	c := loop(t, `printf '%s\n' "$line" >>lines; `+done)
	p := newPipe(t, c, 0)
	expect(t, p.Handle(t.Context(), received("{\r\n \"n\": 12345678901234567890,\n \"s\": \"a\u2028b\"}")), "done")
	expect(t, p.Handle(t.Context(), received(`[1]`, secondAttempt, func(d *transport.Delivery) {
		d.Key, d.Headers = "k", map[string]string{"traceparent": traceparent}
	})), "done")
	equal(t, "lines", read(c.Dir, "lines"),
		`{"id":"7","type":"coffee.order","attempt":1,"key":"","headers":{},"body":{"n":12345678901234567890,"s":"a\u2028b"}}`+"\n"+
			`{"id":"7","type":"coffee.order","attempt":2,"key":"k","headers":{"traceparent":"`+traceparent+`"},"body":[1]}`+"\n")
	equal(t, "starts", starts(c), 1)
}

func TestPipeLogsEachLineWithItsOwnMessage(t *testing.T) {
	t.Parallel()
	c := loop(t, `n=$((n+1)); printf $n; echo "{\"id\":$n,\"status\":\"done\"}" >&3`)
	log := logged(&c)
	p := newPipe(t, c, 0)
	for n := 1; n <= 200; n++ {
		expect(t, p.Handle(t.Context(), received(`{}`, func(d *transport.Delivery) { d.ID = strconv.Itoa(n) })), "done")
		log.expect(t, fmt.Sprintf("id=%d type=coffee.order line=%[1]d\n", n))
	}
}

func TestPipeReplacesABrokenSubprocess(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]string{
		`id "8"`:                `echo '{"id":8,"status":"done"}' >&3`,
		"not a JSON object":     `echo hello >&3`,
		"over the limit":        `head -c 2000000 /dev/zero >&3`,
		"exited with status 0":  `exit 0`,
		"exited with status 65": `sleep 100 & exit 65`,
		"killed by SIGKILL":     `kill -KILL $$`,
		"closed descriptor 3":   `exec 3>&-`,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			c := loop(t, `case $line in *bad*) echo last words >&2; `+fault+`;; *) echo earlier >&2; `+done+`;; esac`)
			p := newPipe(t, c, 1)
			expect(t, p.Handle(t.Context(), received(`{}`)), "done")
			expect(t, p.Handle(t.Context(), received(`"bad"`)), "retry", want, ": last words")
			expect(t, p.Handle(t.Context(), received(`{}`)), "done")
			equal(t, "starts", starts(c), 2)
		})
	}
}

func TestPipeTimeoutReplacesTheSubprocess(t *testing.T) {
	t.Parallel()
	p := newPipe(t, loop(t, `case $line in *slow*) sleep 100;; esac; `+done), 1)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	expect(t, p.Handle(ctx, received(`"slow"`)), "retry", "deadline exceeded")
	expect(t, p.Handle(t.Context(), received(`{}`)), "done")
}

func TestPipeSubprocessMayLeaveBetweenMessages(t *testing.T) {
	t.Parallel()
	c := loop(t, done+`; exit 1`)
	p := newPipe(t, c, 1)
	for i := range 20 {
		expect(t, p.Handle(t.Context(), received(`"`+strings.Repeat("x", i%2*70_000)+`"`)), "done")
		if i == 10 {
			<-p.idle[0].gone // the others race with their deaths
		}
	}
	equal(t, "starts", starts(c), 20)
}

func TestPipeReportsACommandThatCannotStartUp(t *testing.T) {
	t.Parallel()
	err := newPipe(t, sh(`echo syntax error >&2; exit 2`), 0).Handle(t.Context(), received(largeBody))
	expect(t, err, "retry", "sh exited with status 2 before it answered: syntax error")
}

func TestPipeGrowsToItsCallersOrItsCap(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int]int{0: 5, 2: 2} {
		c := loop(t, `until test -e go; do sleep 0.01; done; `+done)
		p := newPipe(t, c, limit)
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() { equal(t, "result", p.Handle(t.Context(), received(`{}`)), nil) })
		}
		testenv.Eventually(t, "the pool to grow", func() bool { return starts(c) >= want })
		must(os.Create(filepath.Join(c.Dir, "go"))).Close()
		callers.Wait()
		equal(t, "starts", starts(c), want)
	}
}

func TestPipeExamples(t *testing.T) {
	t.Parallel()
	for _, example := range []struct{ program, debian, file string }{
		{"python3", "python3", "handler.py"}, {"php", "php-cli", "handler.php"}, {"node", "nodejs", "handler.mjs"},
	} {
		t.Run(example.program, func(t *testing.T) {
			t.Parallel()
			c := Command{Args: []string{testenv.Require(t, example.program, example.debian), example.file}, Dir: "../examples/pipe"}
			log := logged(&c)
			p := newPipe(t, c, 1)
			expect(t, p.Handle(t.Context(), received(`{"name": "Zoë", "padding": `+largeBody+`}`)), "done")
			log.expect(t, `id=7 type=coffee.order line="Hello, Zoë"`)
			expect(t, p.Handle(t.Context(), messenger.Wrap(messenger.Raw{Type: "greet"})), "permanent", "the body has no name")
			expect(t, p.Handle(t.Context(), received(`null`)), "retry", "TypeError")
		})
	}
}

var answers = []struct{ line, verdict, err string }{
	{`{"id":"7","status":"done"}`, "done", ""},
	{`{"id":7,"status":"done","error":null,"delay":null,"result":[1]}`, "done", ""},
	{`{"id":7,"status":"retry"}`, "retry", "x answered retry"},
	{`{"id":7,"status":"retry","error":"down","delay":1.5}`, "retry 1.5s", "down"},
	{`{"id":7,"status":"retry","delay":0}`, "retry 0s", "answered retry"},
	{`{"id":7,"status":"fail","error":{"code":4}}`, "permanent", `{"code":4}`},
	{`{"id":7,"status":"postpone"}`, "postpone 1s", ""},
	{`{"id":7,"status":"postpone","delay":"1d30m"}`, "postpone 24h30m0s", ""},
	{`{"id":7,"status":"postpone","delay":"30"}`, "postpone 30s", ""},
	{`{"id":7,"status":"postpone","delay":-0.2}`, "postpone 0s", ""},
	{`{"id":7,"status":"postpone","delay":"soon"}`, "retry", "number of seconds"},
	{`{"id":7,"status":"postpone","delay":"NaN"}`, "retry", "number of seconds"},
	{`{"id":7,"status":"postpone","delay":1e30}`, "retry", "number of seconds"},
	{`{"id":7,"status":"ok"}`, "retry", "must be done, retry, fail or postpone"},
	{`{"status":"done"}`, "retry", `for id ""`},
	{`[]`, "retry", "not a JSON object"},
}

func TestAnswers(t *testing.T) {
	for _, c := range answers {
		t.Run(c.line, func(t *testing.T) {
			a, err := parseAnswer([]byte(c.line), "7")
			if err == nil {
				err = a.result("x")
			}
			if expect(t, err, c.verdict); err != nil {
				expect(t, err, c.verdict, c.err)
			}
		})
	}
}

func FuzzParseAnswer(f *testing.F) {
	for _, c := range answers {
		f.Add([]byte(c.line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		a, err := parseAnswer(line, "7")
		if err == nil {
			err = a.result("x")
		}
		if err == nil && a.status != statusDone {
			t.Errorf("%q counts as done", line)
		}
		if err != nil && (len(err.Error()) > maxAnswerError || !transport.IsText([]byte(err.Error()))) {
			t.Errorf("unfit error %q", err)
		}
		if a.delay != nil && (*a.delay < 0 || *a.delay > transport.MaxWait) {
			t.Errorf("delay %s", a.delay)
		}
	})
}

func BenchmarkPipeToPython(b *testing.B) {
	p := newPipe(b, Command{Args: []string{testenv.Require(b, "python3", "python3"), "-c", `
import json, os, sys
for line in sys.stdin.buffer:
    os.write(3, json.dumps({"id": json.loads(line)["id"], "status": "done"}).encode() + b"\n")`}}, 0)
	benchmark(b, p.Handle)
}

func benchmark(b *testing.B, handle messenger.HandlerFunc) {
	body := `{"padding":"` + strings.Repeat("x", 86) + `"}`
	if err := handle(b.Context(), received(body)); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if err := handle(b.Context(), received(body)); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}
