package handlers

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/messenger/messenger/transport"
)

// serve returns a handler for a new server, whose address takes the place of HOST in the URL.
func serve(t testing.TB, options HTTPOptions, respond http.HandlerFunc) *HTTP {
	server := httptest.NewServer(respond)
	t.Cleanup(server.Close)
	options.URL = strings.Replace(options.URL, "HOST", server.Listener.Addr().String(), 1)
	h := must(NewHTTP(options))
	t.Cleanup(func() { h.Close() })
	return h
}

func TestHTTPSignsWhatItPosts(t *testing.T) {
	for secret, verifier := range map[string]*standardwebhooks.Webhook{
		"whsec_c2VjcmV0IGtleQ==": must(standardwebhooks.NewWebhookRaw([]byte("secret key"))),
		"abcd":                   must(standardwebhooks.NewWebhookRaw([]byte("abcd"))),
	} {
		const body = "{ \"size\":\n1 }"
		headers := make(chan http.Header, 1)
		h := serve(t, HTTPOptions{URL: "http://ada:p%40ss@HOST/hook?a=1", Secret: secret}, func(_ http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			equal(t, "request", fmt.Sprint(r.Method, " ", r.URL, " ", user, " ", password), "POST /hook?a=1 ada p@ss")
			equal(t, "host", strings.HasPrefix(r.Host, "127.0.0.1:"), true)
			equal(t, "body", string(must(io.ReadAll(r.Body))), body)
			equal(t, "signature", verifier.Verify([]byte(body), r.Header), nil)
			headers <- r.Header
		})
		expect(t, h.Handle(t.Context(), received(body)), "done")
		first := <-headers
		expect(t, h.Handle(t.Context(), received(body, secondAttempt, func(d *transport.Delivery) {
			d.Key = "é\r\nX: 1"
			d.Headers = map[string]string{"Cookie": "a=1", "traceparent": traceparent, "tracestate": "a=1\r\nX: 1"}
		})), "done")
		second := <-headers
		for name, want := range map[string]string{
			"Webhook-Id": first.Get("Webhook-Id"), "Content-Type": "application/json",
			"Messenger-Type": "coffee.order", "Messenger-Attempt": "2", "Messenger-Key": "%C3%A9%0D%0AX:%201",
			"Traceparent": traceparent, "Tracestate": "", "Cookie": "", "X": "",
		} {
			equal(t, name, second.Get(name), want)
		}
	}
}

func TestHTTPStatuses(t *testing.T) {
	for _, c := range []struct {
		code                int
		retryAfter, verdict string
	}{
		{200, "", "done"}, {204, "9", "done"},
		{401, "", "retry"}, {403, "", "retry"}, {408, "", "retry"}, {500, "", "retry"}, {503, "120", "retry 2m0s"},
		{429, "", "throttle 5s"}, {429, "30", "throttle 30s"},
		{301, "", "permanent"}, {307, "", "permanent"}, {400, "9", "permanent"}, {404, "", "permanent"}, {410, "", "permanent"},
	} {
		h := serve(t, HTTPOptions{URL: "http://HOST"}, func(w http.ResponseWriter, r *http.Request) {
			equal(t, "path", r.URL.Path, "/")
			w.Header().Set("Retry-After", c.retryAfter)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.code)
			fmt.Fprint(w, "out of\nbeans", strings.Repeat(".", 100_000))
		})
		err := h.Handle(t.Context(), received(`{}`))
		expect(t, err, c.verdict)
		if c.code >= 400 && c.code != http.StatusTooManyRequests {
			expect(t, err, c.verdict, strconv.Itoa(c.code), ": out of beans")
			equal(t, "short", len(err.Error()) < 600, true)
		}
	}
}

func FuzzRetryAfter(f *testing.F) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-1": 0, "0": time.Second, "90": 90 * time.Second, "99999999999999999999": time.Hour,
		"Tue, 01 Jan 2030 00:02:00 GMT": 2 * time.Minute, "Mon, 01 Jan 2001 00:00:00 GMT": time.Second, "Fri, 31 Dec 9999 00:00:00 GMT": time.Hour,
	} {
		if got := retryAfter(header, now); got != want {
			f.Errorf("%q: got %s, want %s", header, got, want)
		}
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if wait := retryAfter(header, now); wait < 0 || wait > maxRetryAfter {
			t.Errorf("%q: %s", header, wait)
		}
	})
}

func TestHTTPErrorsKeepTheURLSecret(t *testing.T) {
	const url = "http://ada:SECRET1@HOST/services/SECRET2SECRET?token=SECRET3%2BSECRET"
	for want, respond := range map[string]http.HandlerFunc{
		"404": func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			http.Error(w, fmt.Sprintln("Cannot POST", r.URL, "SECRET2SECRET", r.FormValue("token"), password), http.StatusNotFound)
		},
		"redirects are not followed": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path+"/", http.StatusFound)
		},
		"cannot post to": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		err := serve(t, HTTPOptions{URL: url}, respond).Handle(t.Context(), received(`{}`))
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "SECRET") {
			t.Errorf("got %q, want %q and no secret", text, want)
		}
	}
	for _, options := range []HTTPOptions{
		{}, {URL: "localhost/SECRET"}, {URL: "ftp://localhost/SECRET"}, {URL: "http://localhost/%SECRET"},
		{URL: "http://localhost", Secret: "whsec_SECRET!"},
	} {
		if _, err := NewHTTP(options); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%v: got %v, want a refusal with no secret", options, err)
		}
	}
}

func TestHTTPTimeout(t *testing.T) {
	equal(t, "default", must(NewHTTP(HTTPOptions{URL: "http://localhost"})).timeout, 30*time.Second)
	h := serve(t, HTTPOptions{URL: "http://HOST", Timeout: 50 * time.Millisecond}, func(http.ResponseWriter, *http.Request) {
		<-t.Context().Done()
	})
	expect(t, h.Handle(t.Context(), received(`{}`)), "retry", "did not answer in time")
}

func TestHTTPKeepsAHundredConnections(t *testing.T) {
	const callers = 100
	var arrived sync.WaitGroup
	var clients sync.Map
	h := serve(t, HTTPOptions{URL: "http://HOST"}, func(w http.ResponseWriter, r *http.Request) {
		clients.Store(r.RemoteAddr, true)
		arrived.Done()
		arrived.Wait()
		fmt.Fprint(w, "ok")
	})
	for range 3 {
		var round sync.WaitGroup
		arrived.Add(callers)
		for range callers {
			round.Go(func() { equal(t, "result", h.Handle(t.Context(), received(`{}`)), nil) })
		}
		round.Wait()
	}
	connections := 0
	for range clients.Range {
		connections++
	}
	// The transport drops a connection now and then on a loaded machine. With no pool there would be 300.
	if connections > callers*3/2 {
		t.Errorf("%d connections for %d callers", connections, callers)
	}
}

func BenchmarkHTTP(b *testing.B) {
	benchmark(b, serve(b, HTTPOptions{URL: "http://HOST", Secret: "secret"}, func(http.ResponseWriter, *http.Request) {}).Handle)
}
