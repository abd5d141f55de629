package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, dir, source string) *Config {
	t.Helper()
	c, err := Load(write(t, dir, "config.yaml", source))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func assertSame(t *testing.T, got, want *Config) {
	t.Helper()
	if a, b := string(must(got.Snapshot())), string(must(want.Snapshot())); a != b {
		t.Errorf("got  %s\nwant %s", a, b)
	}
}

func fullSource() string { return string(must(os.ReadFile("testdata/full.yaml"))) }

func TestEveryKeyReachesItsField(t *testing.T) {
	dir := t.TempDir()
	retries := func(n int) RetryStrategy {
		return RetryStrategy{&n, new(500 * time.Millisecond), new(3.0), new(48 * time.Hour), new(0.0)}
	}
	plain := func(name, dsn string) Transport {
		return Transport{Name: name, DSN: dsn, QueueName: name, RetryStrategy: retries(5), MaxCrashes: 3, Timeout: time.Hour, FailureTransport: "dead"}
	}
	assertSame(t, load(t, dir, fullSource()), &Config{
		Path: dir + "/config.yaml", Dir: dir, Database: "sqlite://" + dir + "/data/café.db", Schema: "jobs", NoAutoSetup: true,
		Lease: 20 * time.Second, Grace: time.Minute, RetryStrategy: retries(5), FailureTransport: "dead",
		Transports: []Transport{
			plain("high", ""),
			{
				Name: "async", QueueName: "default", RetryStrategy: retries(0), MaxCrashes: 2, Timeout: NoTimeout, KeepHandled: 24 * time.Hour,
				RateLimit: Rate{5, 2 * time.Second, 3}, MaxConcurrency: 4, Delay: 10 * time.Second, TTL: time.Hour, OnExpire: "high", FailureTransport: "rabbit",
			},
			plain("inline", "sync://"),
			{
				Name: "rabbit", DSN: "amqp://localhost", QueueName: "rabbit", RetryStrategy: retries(Unlimited), MaxCrashes: 3, Timeout: time.Hour,
				FailureTransport: "rabbit", Serializer: "php", Options: map[string]string{"prefetch": "5"},
			},
			plain("dead", ""),
		},
		Routes: []Route{{"coffee.order", []string{"high"}}, {"#.paid", []string{"async", "inline"}}, {"*", []string{"async"}}},
		Handlers: []Handler{
			{Type: "coffee.order", Name: "exec", Exec: []string{"./brew.sh", "2", ""}, Env: map[string]string{"ROAST": "dark"}, Dir: dir + "/bar", FromTransport: "high"},
			{Type: "user.sync", Name: "pipe", Pipe: []string{"/bin/sh", "-c", "python3 sync.py $HOME"}, Processes: 2, Timeout: 5 * time.Second, Dir: dir},
			{Type: "user.sync", Name: "http", HTTP: &Webhook{"https://crm.example/hook", "s"}, Timeout: 30 * time.Second, RetryStrategy: RetryStrategy{Delay: new(time.Minute)}, Dir: dir},
			{Type: "user.sync", Name: "http-2", HTTP: &Webhook{URL: "https://crm.example/other"}, Timeout: 30 * time.Second, Dir: dir},
			{Type: "user.sync", Name: "note", Mail: &Mail{DSN: "smtp://localhost", From: "shop@example.com"}, Dir: dir},
		},
		Pools: []Pool{
			{
				Name: "main", Consume: []Share{{"high", 3}, {"async", 1}}, Dir: dir, Processes: Processes{2, 8}, Concurrency: 8, Limit: 100000,
				FailureLimit: 10, MemoryLimit: 128 << 20, MemoryMax: 1 << 30, TimeLimit: time.Hour, Sleep: 500 * time.Millisecond,
			},
			{Name: "php", Command: []string{"php", "bin/console"}, Env: map[string]string{"A": "b"}, Dir: "/srv", Processes: Processes{3, 3}},
		},
		Schedules: []Schedule{
			{
				Name: "nightly", Cron: "30 2 * * *", Timezone: "Europe/Amsterdam", Type: "report.build",
				Body: json.RawMessage(`{"z":12345678901234567890,"a":[1.50,true,null,"<é>","2024-01-02","7"]}`),
			},
			{Name: "often", Every: 90 * time.Second, Timezone: "UTC", Type: "ping", Body: json.RawMessage(`{}`), Transport: "high"},
		},
		Alerts: []Alert{
			{On: []Event{DeadLetter}, Webhook: "https://chat.example/hook"},
			{
				On: []Event{OldMessage, CrashLoop}, OlderThan: 10 * time.Minute, Transport: "high",
				Mail: &Mail{"smtp://localhost", "a@example.com", []string{"b@example.com"}}, Exec: []string{"./page.sh"},
			},
		},
		HTTP: &HTTP{Listen: ":9000", Token: "all", DispatchToken: "some"},
	})
}

func TestZeroValuesAreTheDefaults(t *testing.T) {
	c := &Config{Dir: "/srv"}
	retries := RetryStrategy{new(12), new(time.Second), new(2.0), new(time.Hour), new(0.1)}
	for range 2 {
		if err := c.Prepare(); err != nil {
			t.Fatal(err)
		}
		assertSame(t, c, &Config{
			Dir: "/srv", Database: "sqlite:///srv/var/messenger.db", Lease: 15 * time.Second, Grace: 30 * time.Second,
			RetryStrategy: retries, FailureTransport: "failed",
			Transports: []Transport{{Name: "failed", QueueName: "failed", RetryStrategy: retries, MaxCrashes: 3, Timeout: time.Hour, FailureTransport: "failed"}},
		})
	}
}

func TestAFileGivesTheSameHoweverItWasSaved(t *testing.T) {
	dir, clean := t.TempDir(), fullSource()
	want := load(t, dir, clean)
	for name, source := range map[string]string{
		"CRLF":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":      "\uFEFF" + clean,
		"UTF-16LE": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"UTF-16BE": must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"markers":  "---\n" + clean + "---\n",
		"words":    strings.Replace(clean, "[high:3, async]", "high:3 async", 1),
		"spaced":   strings.Replace(clean, "[high:3, async]", "[high: 3, async]", 1),
	} {
		t.Run(name, func(t *testing.T) { assertSame(t, load(t, dir, source), want) })
	}
}

func TestVariablesComeFromTheEnvironmentThenEnvFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("T_BOTH", "real")
	t.Setenv("T_EMPTY", "")
	write(t, dir, "worker.env", "\uFEFF# note\r\nT_BOTH=file\r\nexport T_FILE=\"pa$WORD #1\"\r\nT_LEASE=5s")
	c := load(t, dir, `
lease: ${T_LEASE}
pools:
  p:
    command: ["${T_BOTH}", "${T_FILE}", "$T_BOTH", "${T_EMPTY:-x}", "${T_EMPTY}", "${1}"]
    processes: ${T_UNSET:-2}
    env: {T_LEASE: own}
env_file: worker.env
`)
	p := c.Pools[0]
	if want := []string{"real", "pa$WORD #1", "$T_BOTH", "x", "", "${1}"}; !slices.Equal(p.Command, want) {
		t.Errorf("command = %q, want %q", p.Command, want)
	}
	if c.Lease != 5*time.Second || p.Processes != (Processes{2, 2}) {
		t.Errorf("lease = %v, processes = %v", c.Lease, p.Processes)
	}
	if got, want := c.ExtraEnv(p.Env), []string{"T_FILE=pa$WORD #1", "T_LEASE=own"}; !slices.Equal(got, want) {
		t.Errorf("ExtraEnv = %q, want %q", got, want)
	}
}

const unsetEverywhere = `database: ${T_A}
transports: {ok: {}, broker: "${T_B}"}
handlers: {a: {http: "${T_C}"}}
pools: {p: {consume: ok, processes: "${T_D}"}}
schedule: {s: {every: "${T_E}", type: a}}
alerts: [{on: dead_letter, webhook: "${T_F}"}]
http: {token: "${T_G}"}
`

func TestAnUnsetNameSpoilsOnlyItsSection(t *testing.T) {
	c := load(t, t.TempDir(), unsetEverywhere)
	if err := c.Transports[0].Unresolved.Err(); err != nil {
		t.Errorf("a transport with no variables: %v", err)
	}
	if c.Database != "${T_A}" {
		t.Errorf("database = %q: it must not fall back", c.Database)
	}
	all := strings.Split(c.Check().Error(), "\n")
	for i, section := range []Unresolved{
		c.DatabaseUnresolved, c.Transports[1].Unresolved, c.Handlers[0].Unresolved, c.Pools[0].Unresolved,
		c.Schedules[0].Unresolved, c.Alerts[0].Unresolved, c.HTTP.Unresolved,
	} {
		want := "${T_" + string(rune('A'+i)) + "} is not set"
		if got := section.Err().Error(); !strings.Contains(got, want) || section[0].Line != i+1 || all[i] != got {
			t.Errorf("got %q, and %q from Check; want %q on line %d", got, all[i], want, i+1)
		}
	}
}

func TestAVariableWithNoBracesIsNeverTakenForASecret(t *testing.T) {
	t.Setenv("T_TOKEN", "$FROM_THE_ENVIRONMENT")
	c := load(t, t.TempDir(), `
database: $T_URL
http: {token: $T_TOKEN}
handlers: {a: {http: {url: "https://crm.example", secret: $T_SECRET}}}`)
	for _, section := range []Unresolved{c.DatabaseUnresolved, c.HTTP.Unresolved, c.Handlers[0].Unresolved} {
		if err := section.Err(); err == nil || !strings.Contains(err.Error(), "needs braces") {
			t.Errorf("got %v", err)
		}
	}

	c = load(t, t.TempDir(), `
http: {token: "${T_TOKEN}", dispatch_token: $ecret}
handlers: {a: {exec: $T_COMMAND, shell: true, env: {CURRENCY: $USD}}}`)
	if err := c.Check(); err != nil || c.HTTP.Token != "$FROM_THE_ENVIRONMENT" {
		t.Errorf("got the token %q, %v", c.HTTP.Token, err)
	}
}

func TestAMessagesVariableIsNotFilledInWhenTheConfigIsRead(t *testing.T) {
	c := load(t, t.TempDir(), `
transports: {t: {queue_name: "${MESSENGER_TRANSPORT:-ours}"}}
handlers:
  a: {exec: "echo ${MESSENGER_KEY:-none} ${MESSENGER_ID} ${NO_SUCH_ROAST:-dark}", shell: true}
  b: {exec: [echo, "${MESSENGER_ID}"]}
  c: {exec: [echo, "${MESSENGER_KEY:-none}"]}`)
	if h := c.Handlers[0]; h.Unresolved.Err() != nil || h.Exec[2] != "echo ${MESSENGER_KEY:-none} ${MESSENGER_ID} dark" {
		t.Errorf("the shell gets %q, with the error %v", h.Exec, h.Unresolved.Err())
	}
	for _, h := range c.Handlers[1:] {
		if err := h.Unresolved.Err(); err == nil || !strings.Contains(err.Error(), "shell: true") {
			t.Errorf("%q: got %v, want a refusal that names shell: true", h.Exec, err)
		}
	}
	if got := c.Transports[0].QueueName; got != "ours" {
		t.Errorf("outside a command, the same name gave %q", got)
	}
}

func TestASnapshotOutlivesItsFiles(t *testing.T) {
	for _, source := range []string{fullSource(), unsetEverywhere} {
		dir := t.TempDir()
		write(t, dir, "worker.env", "T_X=1\n")
		want := load(t, dir, source+"env_file: worker.env\n")
		snapshot := must(want.Snapshot())
		write(t, dir, "config.yaml", "half: [edited")
		write(t, dir, "worker.env", "'")
		got := must(FromSnapshot(snapshot))
		if want.lines = nil; !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
		if _, err := FromSnapshot(snapshot[:len(snapshot)/2]); err == nil {
			t.Error("half a snapshot was accepted")
		}
	}
}

func TestFindTakesTheFlagThenTheVariableThenTheUsualPlaces(t *testing.T) {
	dir := t.TempDir()
	a, b, missing := write(t, dir, "a", ""), write(t, dir, "b", ""), dir+"/missing"
	t.Setenv("WORKER_CONFIG", b)
	got := []string{must(Find(a)), must(Find("")), must(find("", a, b)), must(find("", missing, b))}
	if want := []string{a, b, a, b}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, places := range [][3]string{{missing, a, b}, {"", missing, missing}} {
		if _, err := find(places[0], places[1], places[2]); err == nil || !strings.Contains(err.Error(), "worker init") {
			t.Errorf("find(%q): %v", places, err)
		}
	}
}

func TestTheTopLevelConfigIsTheStarter(t *testing.T) {
	if string(must(os.ReadFile("../config.yaml"))) != Starter {
		t.Error("config.yaml differs from config/starter.yaml")
	}
	if err := load(t, t.TempDir(), Starter).Check(); err != nil {
		t.Error(err)
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{Starter, fullSource(), unsetEverywhere} {
		f.Add(seed)
	}
	for _, m := range mistakes {
		f.Add(m.source)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, source string) {
		if strings.Contains(source, "env_file") {
			t.Skip("would read a file outside the test's folder")
		}
		c, err := Load(write(t, dir, "config.yaml", source))
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !strings.HasPrefix(line, dir) {
					t.Fatalf("a line that does not name the file: %q", line)
				}
			}
			return
		}
		assertSame(t, must(FromSnapshot(must(c.Snapshot()))), c)
	})
}
