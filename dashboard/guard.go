package dashboard

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A role is what a request may do. Each includes those before it.
type role int

const (
	anyone role = iota
	producer
	operator
)

const (
	sessionCookie = "messenger_session"
	sessionLife   = 7 * 24 * time.Hour
)

// A guard keeps only digests, so that comparing takes the same time for any guess.
type guard struct {
	open            bool
	token, dispatch []byte
}

func newGuard(o Options) (*guard, error) {
	g := &guard{open: o.OwnLogin, token: digestOf(o.Token), dispatch: digestOf(o.DispatchToken)}
	switch {
	case g.open && (g.token != nil || g.dispatch != nil):
		return nil, errors.New("with OwnLogin the dashboard checks no token; give one or the other")
	case !g.open && g.token == nil:
		return nil, errors.New("the dashboard needs a Token, or OwnLogin if the application guards it")
	case !g.open && hmac.Equal(g.token, g.dispatch):
		return nil, errors.New("the dispatch token is the same as the token, so it would open everything; give each its own")
	}
	return g, nil
}

func digestOf(token string) []byte {
	if token = strings.TrimSpace(token); token == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

func (g *guard) roleOf(r *http.Request) role {
	if g.open {
		return operator
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return g.roleOfToken(token)
	}
	for _, cookie := range r.CookiesNamed(sessionCookie) { // one for each dashboard above this path
		if g.isSession(cookie.Value) {
			return operator
		}
	}
	return anyone
}

func (g *guard) roleOfToken(token string) role {
	switch digest := digestOf(token); {
	case digest == nil:
		return anyone
	case hmac.Equal(digest, g.token):
		return operator
	case hmac.Equal(digest, g.dispatch):
		return producer
	}
	return anyone
}

// session signs its own end with the token, so it outlasts a restart but not a new token.
func (g *guard) session(end time.Time) string {
	seconds := strconv.FormatInt(end.Unix(), 10)
	mac := hmac.New(sha256.New, g.token)
	mac.Write([]byte("session until " + seconds))
	return seconds + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (g *guard) isSession(value string) bool {
	text, _, _ := strings.Cut(value, ".")
	seconds, err := strconv.ParseInt(text, 10, 64)
	end := time.Unix(seconds, 0)
	return err == nil && time.Now().Before(end) && hmac.Equal([]byte(value), []byte(g.session(end)))
}
