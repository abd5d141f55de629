package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
)

// A project is a config file in a folder of its own, with the application's setup.
type project struct {
	config string
	setup  Setup
}

type commandResult struct {
	status         int
	stdout, stderr string
}

func newProject(t *testing.T, yaml string) *project {
	t.Helper()
	p := &project{config: filepath.Join(t.TempDir(), "config.yaml")}
	if err := os.WriteFile(p.config, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *project) run(t *testing.T, commandLine, stdin string) commandResult {
	t.Helper()
	var stdout, stderr strings.Builder
	e := &env{setup: p.setup, stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr}
	status := e.execute(t.Context(), append(strings.Fields(commandLine), "--config="+p.config))
	return commandResult{status, stdout.String(), stderr.String()}
}

const twoTransports = `{transports: {high: {}, low: {}}, routing: {a: high}, pools: {main: {consume: [high]}}}`

func TestBadInputGetsOneLineAndCreatesNoDatabase(t *testing.T) {
	p := newProject(t, twoTransports)
	for commandLine, want := range map[string]string{
		"consum":                               `did you mean "consume"`,
		"completion csh":                       "zsh",
		"init":                                 "already exists",
		"consume":                              "high low",
		"consume hihg":                         `did you mean "high"`,
		"consume high --all":                   "not both",
		"consume high --limt 1":                `did you mean "--limit"`,
		"consume high -l 0":                    "above zero",
		"consume high -t -5":                   "above zero",
		"consume high -m lots":                 "not a size",
		"supervise mian":                       `did you mean "main"`,
		"dispatch":                             "TYPE [JSON]",
		`dispatch {"size":1} --transport low`:  "the type is missing",
		"dispatch b":                           "no route",
		"dispatch a {size:1}":                  "not valid JSON",
		"dispatch a -":                         "empty",
		"dispatch a --key=":                    "empty",
		"dispatch a --header x":                "name and a value",
		"dispatch a --header x=1 --header x=2": "more than once",
		"dispatch a --latest --unique":         "only one",
		"dispatch --file - --key k":            "each line",
	} {
		got := p.run(t, commandLine, "")
		if got.status != 1 || got.stdout != "" || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: got %+v; want one line with %q", commandLine, got, want)
		}
	}
	if files, _ := os.ReadDir(filepath.Dir(p.config)); len(files) != 1 {
		t.Errorf("the folder now holds %v", files)
	}
}

func TestOnlyCommandsThatNeedHandlersCallSetup(t *testing.T) {
	p := newProject(t, twoTransports)
	p.setup = func(context.Context, *app.App) error { return errors.New("no beans") }
	for commandLine, calls := range map[string]bool{
		"migrate": false, "dispatch a": false, "version": false, "systemd": false,
		"check": true, "consume high": true, "supervise": true,
	} {
		if got := p.run(t, commandLine, ""); strings.Contains(got.stderr, "no beans") != calls || (got.status == 1) != calls {
			t.Errorf("%s: got %+v", commandLine, got)
		}
	}
}

func TestWhatIsDispatchedIsConsumedByteForByte(t *testing.T) {
	p := newProject(t, twoTransports)
	var bodies []string
	p.setup = func(_ context.Context, a *app.App) error {
		messenger.HandleRaw(a.Bus, "a", func(_ context.Context, e *messenger.Envelope) error {
			bodies = append(bodies, string(e.Received.Body))
			return nil
		})
		return nil
	}
	if got := p.run(t, "dispatch --file -", `{"type":"a","body":{"z": 1.0},"transport":"low"}`+"\n"+`{"type":"a"}`); got.stdout != "1\n2\n" {
		t.Errorf("a file: got %+v", got)
	}
	if got := p.run(t, "dispatch a - --key k --unique", `"<é>"`); got.stdout != "3\n" || !strings.Contains(got.stderr, "no worker consumes") {
		t.Errorf("stdin: got %+v", got)
	}
	if got := p.run(t, "dispatch a --key k --unique", ""); got.status != 0 || got.stdout != "" || !strings.Contains(got.stderr, "duplicate") {
		t.Errorf("a duplicate: got %+v", got)
	}
	got := p.run(t, "consume --all --stop-when-empty", "")
	if want := `{}|"<é>"|{"z": 1.0}`; got.status != 0 || strings.Join(bodies, "|") != want {
		t.Errorf("consumed %q with %+v; want %s", bodies, got, want)
	}
}

func TestCheckReportsEveryUnsetNameAndWarnsOfARouteWithNoHandler(t *testing.T) {
	got := newProject(t, `{database: "${CLI_TEST_A}", handlers: {a: {http: {url: "${CLI_TEST_B}"}}}}`).run(t, "check", "")
	if got.status != 1 || !strings.Contains(got.stderr, "CLI_TEST_A") || !strings.Contains(got.stderr, "CLI_TEST_B") {
		t.Errorf("unset names: got %+v", got)
	}
	got = newProject(t, `{transports: {t: {}}, routing: {"a.*": t, "b.*": t}, handlers: {a.b: {exec: [echo, secret]}}}`).run(t, "check", "")
	if got.status != 0 || strings.Contains(got.stdout, "secret") || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, "b.* has no handler") {
		t.Errorf("a route with no handler: got %+v", got)
	}
}

func TestALargeFileWithABadLastLineDispatchesNothing(t *testing.T) {
	p := newProject(t, twoTransports)
	const line = `{"type":"a","body":{"padding":"................................"}}` + "\n"
	count := largeFile/len(line) + 1
	good := strings.Repeat(line, count)

	refused := p.run(t, "dispatch --file -", good+`{"type":"b"}`)
	if want := fmt.Sprintf("nothing was dispatched: line %d", count+1); refused.status != 1 || refused.stdout != "" || !strings.Contains(refused.stderr, want) {
		t.Errorf("status %d and %d bytes of ids, with %q; want a refusal with %q", refused.status, len(refused.stdout), refused.stderr, want)
	}
	if sent := p.run(t, "dispatch --file -", good); strings.Count(sent.stdout, "\n") != count {
		t.Errorf("the good lines alone gave %q", sent.stderr)
	}
	if stats := p.run(t, "stats --format json", ""); !regexp.MustCompile(fmt.Sprintf(`"count": ?%d\b`, count)).MatchString(stats.stdout) {
		t.Errorf("want %d messages, but stats gave %s", count, stats.stdout)
	}
}

func TestStatsFailsOnAMistypedTransport(t *testing.T) {
	p := newProject(t, `transports: {high: {}, low: {}, inline: "sync://"}`)
	p.run(t, "dispatch a --transport low", "")
	renamed := newProject(t, fmt.Sprintf(`{database: "sqlite://%s/var/messenger.db", transports: {high: {}}}`, filepath.Dir(p.config)))
	const hint = `did you mean "high"`
	for _, c := range []struct {
		project     *project
		commandLine string
		want        commandResult
	}{
		{p, "stats hihg --format json", commandResult{1, "", hint}},
		{p, "stats hihg low", commandResult{1, "low", hint}},
		{p, "stats high", commandResult{0, "high", ""}},
		{p, "stats inline high", commandResult{0, "high", "keeps no messages"}},
		{p, "messenger:stats hihg low", commandResult{0, "low", hint}},
		{renamed, "stats low", commandResult{0, "not in the config", ""}},
	} {
		got := c.project.run(t, c.commandLine, "")
		if got.status != c.want.status || (got.stdout == "") != (c.want.stdout == "") ||
			!strings.Contains(got.stdout, c.want.stdout) || !strings.Contains(got.stderr, c.want.stderr) {
			t.Errorf("%s: got %+v, want %+v", c.commandLine, got, c.want)
		}
	}
}

func TestADispatchToAFailureTransportSaysThatItMakesADeadLetter(t *testing.T) {
	p := newProject(t, twoTransports)
	if got := p.run(t, "dispatch a --transport failed", ""); got.status != 0 || got.stdout != "1\n" || !strings.Contains(got.stderr, "dead letter") {
		t.Errorf("got %+v", got)
	}
	if got := p.run(t, "failed retry 1 --to low --force", ""); got.status != 0 {
		t.Errorf("its retry: got %+v", got)
	}
}
