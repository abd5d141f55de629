package dashboard

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func exampleOf(pattern string) string {
	if pattern == "/" {
		return "GET /elsewhere"
	}
	return strings.NewReplacer("{$}", "", "{id}", "1", "{name}", "high").Replace(pattern)
}

func TestEveryRouteButHealthAndSigningInNeedsItsToken(t *testing.T) {
	s := sqliteSite(t)
	open := map[string]bool{"GET /healthz": true, "POST /sign-in": true, "POST /sign-out": true, "GET /static/{name}": true}
	forProducers := map[string]bool{"POST /api/messages": true, "POST /api/messages/bulk": true, "GET /api/openapi.yaml": true}
	for _, r := range s.dashboard.routes() {
		if open[r.pattern] {
			continue
		}
		request := exampleOf(r.pattern)
		s.send(request, "").want(http.StatusUnauthorized)
		for _, wrong := range []string{"Bearer ", "Bearer " + token + "x", "Bearer " + token[1:], token} {
			s.send(request, "", "Authorization", wrong).want(http.StatusUnauthorized)
		}
		if got := s.send(request, "", "Authorization", "Bearer "+dispatchToken); (got.status != http.StatusForbidden) != forProducers[r.pattern] {
			t.Errorf("%s answered the dispatch token with %d", request, got.status)
		}
	}
	s.send("GET /api/stats?token="+token, "").want(http.StatusUnauthorized)
}

func TestADashboardMustBeGuardedInExactlyOneWay(t *testing.T) {
	s := sqliteSite(t)
	for _, options := range []Options{{}, {Token: " "}, {DispatchToken: "x"}, {Token: "x", OwnLogin: true}, {Token: "x", DispatchToken: "x\n"}} {
		if _, err := New(s.app, options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func TestALinkSignsInAndItsTokenLeavesTheAddress(t *testing.T) {
	s := sqliteSite(t)
	for _, wrong := range []string{"wrong", dispatchToken} {
		if got := s.send("GET /?token="+wrong, "").want(http.StatusUnauthorized, "That is not the token"); got.url != s.url+"/" {
			t.Errorf("ended at %s", got.url)
		}
	}
	if got := s.send("GET /messages?state=delayed&token="+token, "").want(http.StatusOK); got.url != s.url+"/messages?state=delayed" {
		t.Errorf("ended at %s", got.url)
	}
	s.send("POST /sign-out", "").want(http.StatusUnauthorized, "Sign in")

	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	set := s.send("GET /?token="+token, "", "X-Forwarded-Proto", "https").header.Get("Set-Cookie")
	cookie, err := http.ParseSetCookie(set)
	s.must(err)
	if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(set, token) {
		t.Errorf("the cookie is %s", set)
	}
}

func TestASessionEndsWithItsTimeOrItsToken(t *testing.T) {
	g, other := &guard{token: digestOf(token)}, &guard{token: digestOf("a new token")}
	good, over := g.session(time.Now().Add(time.Hour)), g.session(time.Now().Add(-time.Hour))
	if !g.isSession(good) || g.isSession(over) || other.isSession(good) || g.isSession("9"+over) || g.isSession("") {
		t.Error("only the good session should pass, and only with its own token")
	}
}

func TestAnotherSiteCannotPressAButton(t *testing.T) {
	s := sqliteSite(t)
	s.send("GET /?token="+token, "").want(http.StatusOK)
	for _, request := range []string{"POST /pause?name=high", "POST /api/transports/high/pause"} {
		s.send(request, "", "Sec-Fetch-Site", "cross-site").want(http.StatusForbidden)
		s.send(request, "", "Sec-Fetch-Site", "same-site").want(http.StatusForbidden)
		s.send(request, "", "Origin", "https://other.example").want(http.StatusForbidden)
	}
	s.send("GET /pause?name=high", "").want(http.StatusMethodNotAllowed)
	s.call("POST /api/transports/high/pause", "").want(http.StatusOK, `"changed":true`)
}

func FuzzTheWayBackStaysAmongOurPages(f *testing.F) {
	for _, seed := range []string{"", "messages?state=waiting", "https://other.example/x", "//other.example", `/\other.example`, "../..", "javascript:x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, back string) {
		address := backOf(&http.Request{Form: map[string][]string{"back": {back}}})
		page, _, _ := strings.Cut(address, "?")
		if name, ours := strings.CutPrefix(page, "./"); !ours || strings.ContainsAny(name, "/\\\r\n") || name == ".." {
			t.Errorf("%q leads to %q", back, address)
		}
	})
}

func TestAnApplicationMountsItUnderAPathBehindItsOwnLogin(t *testing.T) {
	s := sqliteSite(t)
	s.serve(Options{OwnLogin: true}, "/admin/queue")
	page := s.send("POST /pause?name=high&back=workers", "").want(http.StatusOK, "Paused high")
	if page.url != s.url+"/workers" || strings.Contains(page.body, `="/`) || strings.Contains(page.body, "Sign out") {
		t.Errorf("ended at %s with\n%s", page.url, page.body)
	}
	s.send("GET /static/base.css", "").want(http.StatusOK)
	s.send("GET /no/such/page", "").want(http.StatusNotFound, `href="../../static/base.css"`)
}
