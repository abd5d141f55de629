package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	token         = "the-operators-token"
	dispatchToken = "the-producers-token"

	settings = `
transports: {high: {keep_handled: 1h}, low: {}}
routing: {"job.*": high, "both.*": [high, low]}
schedule: {nightly: {cron: "30 2 1 1 *", type: job.report}}
`
)

// A job fails for good if it has an error.
type job struct {
	Error string `json:"error"`
}

func (job) MessageType() string { return "job.plain" }

// A site is a dashboard on a real database, with a browser's cookies.
type site struct {
	*testing.T
	dashboard *Dashboard
	app       *app.App
	path      string // of the config
	url       string
	client    *http.Client
}

func eachSite(t *testing.T, test func(s *site)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) { test(newSite(t, dsn)) })
}

func sqliteSite(t *testing.T) *site {
	t.Parallel()
	return newSite(t, testenv.SQLite(t))
}

func newSite(t *testing.T, dsn string) *site {
	s := &site{T: t, path: filepath.Join(t.TempDir(), "config.yaml")}
	s.must(os.WriteFile(s.path, []byte("database: "+strconv.Quote(dsn)+settings), 0o600))
	s.app = s.open()
	t.Cleanup(func() { s.app.Close() })
	s.serve(Options{Token: token, DispatchToken: dispatchToken}, "")
	return s
}

func (s *site) open() *app.App {
	a, err := app.Open(s.Context(), s.path, app.WithLogger(slog.New(slog.NewTextHandler(s.Output(), nil))))
	s.must(err)
	messenger.Handle(a.Bus, func(_ context.Context, j job) error {
		if j.Error != "" {
			return messenger.Permanent(errors.New(j.Error))
		}
		return nil
	})
	return a
}

func (s *site) serve(options Options, prefix string) {
	d, err := New(s.app, options)
	s.must(err)
	mux := http.NewServeMux()
	mux.Handle(prefix+"/", http.StripPrefix(prefix, d))
	server := httptest.NewServer(mux)
	s.Cleanup(func() { server.Close(); d.Close() })
	jar, err := cookiejar.New(nil)
	s.must(err)
	s.dashboard, s.url, s.client = d, server.URL+prefix, &http.Client{Jar: jar, Transport: server.Client().Transport}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// work runs a worker from its start to its exit.
func (s *site) work() {
	a := s.open()
	_, err := a.Consume(s.Context(), []string{"high"}, app.StopWhenEmpty())
	s.must(errors.Join(err, a.Close()))
}

// keepWorker runs a worker until stop, or the end of the test.
func (s *site) keepWorker() (stop func()) {
	a := s.open()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		_, err := a.Consume(ctx, []string{"high"}, app.Stoppable())
		if err = errors.Join(err, a.Close()); err != nil {
			s.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	return stop
}

func (s *site) dispatch(m messenger.Message, stamps ...messenger.Stamp) (id string) {
	s.Helper()
	envelope, err := s.app.Bus.Dispatch(s.Context(), m, stamps...)
	s.must(err)
	return envelope.Sent[0].ID
}

// bury adds a dead letter.
func (s *site) bury(kind, cause string) {
	s.Helper()
	_, err := s.app.Store.Send(s.Context(), []transport.Message{{
		Queue: "failed", Type: kind, Body: []byte(`{}`),
		Record: transport.Record{Origin: "high", Failures: 1, History: transport.History{{Error: cause, Stack: "main.go:1"}}},
	}})
	s.must(err)
}

type reply struct {
	s      *site
	status int
	header http.Header
	url    string // after any redirects
	body   string
}

// send takes a request as "GET /path", and headers as names and values in turn.
func (s *site) send(request, body string, headers ...string) reply {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	s.must(err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(r)
	s.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.must(err)
	return reply{s, response.StatusCode, response.Header, response.Request.URL.String(), string(text)}
}

func (s *site) call(request, body string) reply {
	s.Helper()
	return s.send(request, body, "Authorization", "Bearer "+token)
}

func (s *site) eventually(request string, words ...string) (r reply) {
	s.Helper()
	testenv.Eventually(s, request+" to have "+strings.Join(words, " and "), func() bool {
		r = s.call(request, "")
		return r.lacks(words) == ""
	})
	return r
}

func (r reply) lacks(words []string) string {
	for _, word := range words {
		if !strings.Contains(r.body, word) {
			return word
		}
	}
	return ""
}

func (r reply) want(status int, words ...string) reply {
	r.s.Helper()
	if r.status != status || r.lacks(words) != "" {
		r.s.Fatalf("%s answered %d, want %d with %q:\n%.3000s", r.url, r.status, status, words, r.body)
	}
	return r
}

func (r reply) into(value any) {
	r.s.Helper()
	r.s.must(json.Unmarshal([]byte(r.body), value))
}
