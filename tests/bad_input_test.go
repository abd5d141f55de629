package tests_test

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

const password = "hunter2"

// wantRefusal checks for status 1, and one short line that has the words and no password.
func wantRefusal(t *testing.T, r rig.Result, words ...string) {
	t.Helper()
	if r.Status != 1 || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 || len(r.Stderr) > 500 || strings.Contains(r.Stderr, password) {
		t.Errorf("want one clear line with %q, got %+.600v", words, r)
	}
	wantText(t, "the refusal", r.Stderr, words...)
}

func TestABadConfigGetsOneLineAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := rig.New(t, "sqlite://var/messenger.db", "")
	s.Program = rig.Program(rig.Stock)
	for config, words := range map[string][]string{
		"transprots: {a: {}}":                             {"config.yaml:2", `"transports"`},
		"transports:\n\ta: {}":                            {"config.yaml:3", "tab"},
		"transports: {a: {}":                              {"config.yaml:"},
		"transports: {a: {}, a: {}}":                      {"config.yaml:2", "already set"},
		"transports: {a: {timeout: 30}}":                  {"config.yaml:2", "unit"},
		"transports: {a: {}}\nrouting: {job: b}":          {"config.yaml:3", `"b"`},
		"transports: {a: {}}\npools: {p: {consume: [b]}}": {"config.yaml:3", `"b"`},
		"env_file: missing.env":                           {"missing.env"},
	} {
		s.Configure(config)
		for _, command := range []string{"check", "dispatch job", "supervise"} {
			wantRefusal(t, s.Run(strings.Fields(command)...), words...)
		}
	}
	s.Configure("transports: {a: 'kafka://u:" + password + "@broker'}")
	wantRefusal(t, s.Run("check"), "transports.a.dsn", "kafka://")
	wantRefusal(t, s.Run("stats", "--config", "missing.yaml"), "missing.yaml")
	wantRefusal(t, s.Run("stats", "--config", s.Dir), s.Dir)
	if files, _ := os.ReadDir(s.Dir); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}

func TestABadDatabaseGetsOneLineWithNoPassword(t *testing.T) {
	t.Parallel()
	dsn := testenv.Database(t)
	down := testenv.NewProxy(t, dsn)
	down.Refuse()
	as := func(user, dsn string) string {
		u, err := url.Parse(dsn)
		if err != nil {
			t.Fatal(err)
		}
		u.User = url.UserPassword(user, password)
		return u.String()
	}
	good := as("postgres", dsn)

	s := rig.New(t, dsn, "")
	s.Write("notes.txt", strings.Repeat("not a database\n", 100))
	for dsn, word := range map[string]string{
		as("postgres", down.DSN()):                                   down.Addr(),
		as("nobody", dsn):                                            "nobody",
		strings.Replace(good, "?", "_typo?", 1):                      "_typo",
		strings.Replace(good, "sslmode=disable", "sslmode=maybe", 1): "sslmode",
		strings.Replace(good, "@", "/%@", 1):                         "percent-encoded",
		strings.Replace(good, "postgres://", "mysql://", 1):          "postgres://",
		strings.TrimPrefix(good, "postgres://"):                      "postgres://",
		"${UNSET_DATABASE_URL}":                                      "UNSET_DATABASE_URL",
		"sqlite://":                                                  "needs a file",
		"sqlite://notes.txt":                                         "notes.txt",
		"sqlite://notes.txt/messenger.db":                            "notes.txt",
		"sqlite://.":                                                 s.Dir,
	} {
		s.DSN = dsn
		s.Configure(oneTransport)
		for _, command := range []string{"dispatch job", "consume", "stats", "migrate"} {
			wantRefusal(t, s.Run(strings.Fields(command)...), word)
		}
	}
}

func TestABadMessageGetsOneLineAndNothingIsSent(t *testing.T) {
	rig.Each(t, oneTransport, func(t *testing.T, s *rig.Site) {
		s.Must("migrate")
		long := strings.Repeat("x", 191)
		for word, args := range map[string][]string{
			"not valid JSON": {"job", `{"a": 1,}`},
			"UTF-8":          {"job", "\"caf\xe9\""},
			"too many":       {"job", `{"a":`, `1}`},
			"type":           {long},
			"key":            {"job", "--key", long},
			"64 KiB":         {"job", "--header", "a=" + strings.Repeat("x", 64<<10)},
			"unit":           {"job", "--delay", "5"},
			`"async"`:        {"job", "--transport", "asnyc"},
			"missing.jsonl":  {"--file", "missing.jsonl"},
		} {
			wantRefusal(t, s.Run(append([]string{"dispatch"}, args...)...), word)
		}

		good := strings.Repeat(`{"type": "job"}`+"\n", 2500)
		for word, line := range map[string]string{
			"JSON":   `{"type": "job"`,
			`"body"`: `{"type": "job", "bdoy": {}}`,
			"type":   `{"body": {}}`,
			"latest": `{"type": "job", "key": "k", "key_mode": "newest"}`,
			"16 MiB": `{"type": "job", "body": "` + strings.Repeat("x", 16<<20) + `"}`,
		} {
			s.Write("messages.jsonl", good+line+"\n"+good)
			wantRefusal(t, s.Run("dispatch", "--file", "messages.jsonl"), "2501", word)
		}
		if n := s.Backlog(); n != 0 {
			t.Errorf("%d messages were sent", n)
		}
	})
}

func TestFilesAsAWindowsEditorSavesThemWork(t *testing.T) {
	t.Parallel()
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	s := rig.New(t, "", "")
	s.Write("config.yaml", saved("env_file: worker.env\ndatabase: ${QUEUE_DATABASE}"+oneTransport))
	s.Write("worker.env", saved("QUEUE_DATABASE=sqlite://messenger.db\n"))
	s.Write("messages.jsonl", saved(`{"type": "job", "body": {"name": "a"}}`+"\n\n"+`{"type": "job", "body": {"name": "b"}}`))
	s.Must("dispatch", "--file", "messages.jsonl")
	s.Must("consume", "--stop-when-empty")
	wantStarts(t, s, "a", "b")
}
