package cli

import (
	"database/sql"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/messenger/messenger/internal/testenv/smtptest"
)

const alwaysFails = `
database: sqlite://db
transports: {async: {}}
routing: {"*": async}
handlers: {a: {exec: "echo '<!here>' >&2; exit 65", shell: true}}
`

func TestAShortRunSendsEveryKindOfAlertAndStoresNoSecret(t *testing.T) {
	t.Parallel()
	posted := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posted <- string(body)
	}))
	defer hook.Close()
	wrong := httptest.NewServer(http.NotFoundHandler())
	defer wrong.Close()
	smtp := smtptest.New(t, smtptest.Options{User: "u", Password: "s3cret", Security: smtptest.NoTLS})
	p := newProject(t, alwaysFails+`alerts:
  - {on: dead_letter, webhook: "`+hook.URL+`/s3cret", exec: "cat > told.json", shell: true}
  - {on: dead_letter, webhook: "`+wrong.URL+`/s3cret", mail: {dsn: "`+smtp.DSN+`", from: worker@example.com, to: ops@example.com}}
`)
	p.run(t, "dispatch a", "")
	got := p.run(t, "consume --all --stop-when-empty", "")
	if got.status != 0 || strings.Count(got.stderr, "alert sent") != 3 || !strings.Contains(got.stderr, "cannot send an alert") || strings.Contains(got.stderr, "s3cret") {
		t.Fatalf("got %+v", got)
	}

	dir := filepath.Dir(p.config)
	told, _ := os.ReadFile(filepath.Join(dir, "told.json"))
	if body := <-posted; !strings.Contains(body, `lt;!here`) || !strings.Contains(string(told), `"event":"dead_letter"`) {
		t.Errorf("posted %s, and the command got %s", body, told)
	}
	if mail := smtp.Mail(); len(mail) != 1 || mail[0].Subject != "[worker] 1 new dead letter" || !strings.Contains(mail[0].Text, "<!here>") {
		t.Errorf("mailed %+v", mail)
	}

	db, err := sql.Open("sqlite3", filepath.Join(dir, "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var stored string
	err = db.QueryRowContext(t.Context(), `SELECT body || headers || history FROM messenger_messages WHERE type = 'messenger.alert'`).Scan(&stored)
	if err != nil || strings.Contains(stored, "s3cret") {
		t.Errorf("the alert that failed is stored as %q, %v", stored, err)
	}
}

func TestAnAlertThatCannotWorkStopsOnlyThoseWhoWouldSendIt(t *testing.T) {
	t.Parallel()
	for alert, want := range map[string]string{`webhook: "${CLI_TEST_UNSET}"`: "CLI_TEST_UNSET", `exec: [./missing.sh]`: "missing.sh"} {
		p := newProject(t, alwaysFails+"pools: {main: {consume: [async]}}\nalerts: [{on: dead_letter, "+alert+"}]")
		for command, stops := range map[string]bool{"dispatch a": false, "check": true, "consume": true, "supervise": true} {
			if got := p.run(t, command, ""); (got.status == 1) != stops || strings.Contains(got.stderr, want) != stops {
				t.Errorf("%s with %s: got %+v", command, alert, got)
			}
		}
	}
}
