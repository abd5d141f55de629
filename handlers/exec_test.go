package handlers

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

var largeBody = `"` + strings.Repeat("x", 1<<20) + `"`

func TestExecGetsTheMessage(t *testing.T) {
	c := sh(`cat >body; printf '%s|' "$MESSENGER_ID" "$MESSENGER_TYPE" "$MESSENGER_TRANSPORT" "$MESSENGER_KEY" \
		"$MESSENGER_ATTEMPT" "$MESSENGER_HEADERS" "$TRACEPARENT" "$TRACESTATE" "$ROAST" >env`)
	c.Dir, c.Env = t.TempDir(), []string{"ROAST=dark"}
	body := "{\n \"size\": \"<größe>\" }"
	e := received(body, secondAttempt, func(d *transport.Delivery) {
		d.Key, d.Headers = "$(table 4)", map[string]string{"traceparent": traceparent, "tracestate": "a=<1>"}
	})
	expect(t, NewExec(c).Handle(t.Context(), e), "done")
	equal(t, "stdin", read(c.Dir, "body"), body)
	equal(t, "variables", read(c.Dir, "env"),
		`7|coffee.order|async|$(table 4)|2|{"traceparent":"`+traceparent+`","tracestate":"a=<1>"}|`+traceparent+`|a=<1>|dark|`)
}

func TestExecResults(t *testing.T) {
	for _, c := range []struct{ script, verdict, err string }{
		{`true`, "done", ""}, // and it reads no stdin
		{`test $(wc -c) -eq 1048578 && test "$MESSENGER_HEADERS" = {}`, "done", ""},
		{`echo no such size >&2; exit 65`, "permanent", "sh exited with status 65: no such size"},
		{`echo not this; printf 'no beans' >&2; exit 1`, "retry", "sh exited with status 1: no beans"},
		{`kill -USR1 $$`, "retry", "sh was killed by SIGUSR1"},
		{`seq 20000 >&2; exit 3`, "retry", "19999\n20000"},
	} {
		t.Run(c.script, func(t *testing.T) {
			err := NewExec(sh(c.script)).Handle(t.Context(), received(largeBody))
			expect(t, err, c.verdict)
			if err != nil && (!strings.HasSuffix(err.Error(), c.err) || len(err.Error()) > 1000) {
				t.Errorf("got %q, want a short error that ends in %q", err, c.err)
			}
		})
	}
}

func TestExecLogsBoundedLines(t *testing.T) {
	c := sh(`printf 'one\r\n'; echo two >&2; cat; printf '\n\033\377end'`)
	log := logged(&c)
	expect(t, NewExec(c).Handle(t.Context(), received(largeBody)), "done")
	log.expect(t, "level=INFO msg=stdout id=7 type=coffee.order line=one\n")
	log.expect(t, "msg=stderr id=7 type=coffee.order line=two\n")
	log.expect(t, `xxx..."`)
	log.expect(t, "line=\"\\x1b\uFFFDend\"")
	if size := len(log.String()); size > 2*maxLine {
		t.Errorf("the log has %d bytes", size)
	}
}

func TestExecDoesNotWaitForABackgroundChild(t *testing.T) {
	c := sh(`cat gate & echo left >&2; exit 1`)
	c.Dir = t.TempDir()
	gate := filepath.Join(c.Dir, "gate")
	if err := syscall.Mkfifo(gate, 0o600); err != nil {
		t.Fatal(err)
	}
	err := NewExec(c).Handle(t.Context(), received(largeBody))
	must(os.OpenFile(gate, os.O_WRONLY, 0)).Close()
	expect(t, err, "retry", "left")
}

func TestExecOnABus(t *testing.T) {
	bus := must(messenger.New(messenger.Options{}))
	messenger.HandleRaw(bus, "coffee.order", NewExec(sh(`cat >&2; exit 65`)).Handle)
	_, err := bus.Dispatch(t.Context(), messenger.Raw{Type: "coffee.order", Body: []byte(`{"size":1}`)})
	expect(t, err, "permanent", `{"size":1}`)
}

func TestCommandsAreFoundOrExplained(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"brew.sh": "#!/bin/sh\n", "plain.sh": "#!/bin/sh\n", "dos.sh": "#!/bin/sh\r\n",
		"bom.sh": "\uFEFF#!/bin/sh\n", "bare.sh": "true\n", "lost.sh": "#!/no/such/shell\n",
	} {
		mode := os.FileMode(0o700)
		if name == "plain.sh" {
			mode = 0o600
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), mode); err != nil {
			t.Fatal(err)
		}
	}
	in := func(program string, env ...string) Command {
		return Command{Args: []string{program}, Dir: dir, Env: env}
	}
	relative := must(filepath.Rel(must(os.Getwd()), dir))
	for _, c := range []Command{in("./brew.sh"), in("true"), in("brew.sh", "PATH="+dir), {Args: []string{"./brew.sh"}, Dir: relative}} {
		expect(t, NewExec(c).Check(), "done")
		expect(t, NewExec(c).Handle(t.Context(), received(`{}`)), "done")
	}
	for want, c := range map[string]Command{
		"is empty":             {},
		"no folder":            {Args: []string{"true"}, Dir: filepath.Join(dir, "gone")},
		"no file " + dir:       in("./gone.sh"),
		"not on the PATH":      in("no-such-program"),
		"write ./brew.sh":      in("brew.sh"),
		"cannot run sh: its":   in("sh ./brew.sh --key hunter2"),
		"chmod +x":             in("./plain.sh"),
		"not a program":        in("./"),
		"Windows line endings": in("./dos.sh"),
		"byte-order mark":      in("./bom.sh"),
		"names no interpreter": in("./bare.sh"),
		"/no/such/shell":       in("./lost.sh"),
	} {
		expect(t, NewExec(c).Check(), "retry", want)
		expect(t, NewExec(c).Handle(t.Context(), received(`{}`)), "retry", want)
		expect(t, newPipe(t, c, 1).Handle(t.Context(), received(`{}`)), "retry", want)
	}
}
