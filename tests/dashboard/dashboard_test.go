package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// shop has a handler that fails for good, with its body as the error, until a file exists.
func shop(token string) string {
	return `
transports: {async: {keep_handled: 1h}}
routing: {"*": async}
handlers: {email.send: {exec: [sh, -c, "test -e mended || { cat >&2; exit 65; }"]}}
pools: {main: {consume: [async]}}
http: {listen: "127.0.0.1:0", token: ` + token + "}\n"
}

// addressOf waits for the nth address that a process prints.
func addressOf(t *testing.T, p *rig.Process, n int) string {
	t.Helper()
	var found []string
	testenv.Eventually(t, "the dashboard's address", func() bool {
		found = regexp.MustCompile(`http://127\.0\.0\.1:\d+/(\?token=\w+)?`).FindAllString(p.Log(), -1)
		return len(found) >= n
	})
	return found[n-1]
}

func TestAnOperatorSignsInRetriesADeadLetterFullOfHTMLAndSeesItHandled(t *testing.T) {
	t.Parallel()
	const (
		token  = "a-token-for-the-browser"
		markup = `</pre><img id=planted src=x onerror='window.planted=1'><script>window.planted=1</script>`
		body   = `{"html":  "` + markup + `"}`
		intact = `!window.planted && !document.getElementById("planted")`
	)
	s := rig.New(t, testenv.SQLite(t), shop(token))
	s.Program = rig.Program(rig.Stock)
	s.Start("dispatch", "email.send", body).Succeeds()
	supervisor := s.Start("supervise")
	address, b := addressOf(t, supervisor, 1), newBrowser(t)

	b.do(chromedp.Navigate(address), enter("[name=token]", "wrong"))
	b.sees("[role=status]", "not the token")
	b.do(enter("[name=token]", token))
	b.sees(".findings", "dead letters")
	b.do(click(".findings a"))
	b.sees(".groups", markup)
	b.until(intact)
	b.do(click(".groups button.danger"))
	b.sees("dialog[open]", "Remove 1 dead letter of email.send")
	b.do(click("dialog button"), click(".letters a.name"))
	b.sees("#error", markup)
	b.until(`document.getElementById("body").textContent === %q && `+intact, body)

	s.Start("pause", "async").Succeeds() // so that only the page's own refresh can show it handled
	s.Write("mended", "")
	b.do(click(".head button.primary"))
	b.sees("#state", "waiting")
	s.Start("resume", "async").Succeeds()
	b.sees("#state", "handled")

	b.do(click(".head button"), click("#agree"))
	b.sees("[role=status]", "Dispatched a copy")

	// The strict cookie must not lock out someone who follows a link from another site.
	mail := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><a href="%sworkers">See the workers</a>`, address)
	}))
	defer mail.Close()
	b.do(chromedp.Navigate(strings.Replace(mail.URL, "127.0.0.1", "localhost", 1)), click("a"))
	b.sees("h1", "Workers")

	if supervisor.Stop(); strings.Contains(supervisor.Log(), token) {
		t.Errorf("the token is in the log:\n%s", supervisor.Log())
	}
}

func TestTheDemosLinkOpensItsDashboard(t *testing.T) {
	t.Parallel()
	s := rig.New(t, testenv.SQLite(t), "")
	s.Program = rig.Program(rig.Stock)
	demo := s.Start("demo", "--dashboard")
	b := newBrowser(t)
	b.do(chromedp.Navigate(addressOf(t, demo, 1)))
	b.until(`location.search === ""`)
	b.sees("#content", "coffee.order")
	demo.Stop()
}

func TestAReloadChangesTheToken(t *testing.T) {
	t.Parallel()
	status := func(url, token string) int {
		request := httptest.NewRequest(http.MethodGet, url, nil)
		request.RequestURI, request.Close = "", true
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	s := rig.New(t, testenv.SQLite(t), shop("the-old-token"))
	supervisor := s.Start("supervise")
	first := addressOf(t, supervisor, 1)
	s.Eventually("health", func() bool { return status(first+"healthz", "") == http.StatusOK })

	s.Configure(shop("the-new-token"))
	supervisor.Signal(syscall.SIGHUP)
	metrics := addressOf(t, supervisor, 2) + "metrics"
	if old, current := status(metrics, "the-old-token"), status(metrics, "the-new-token"); old != http.StatusUnauthorized || current != http.StatusOK {
		t.Errorf("the old token gets %d and the new one %d", old, current)
	}
	supervisor.Stop()
}
