package dashboard

import (
	"net/http"
	"net/url"
	"path"
	"time"
)

const wrongToken = "That is not the token. It is under http: in the config."

// admit reports whether the request may go on. If not, it has been answered.
func (d *Dashboard) admit(w http.ResponseWriter, r *http.Request, needs role) bool {
	if d.origins.Check(r) != nil {
		d.fail(w, r, refusal(http.StatusForbidden, "a request from another site is refused; use the dashboard's own pages, or call the API from a server"))
		return false
	}
	switch has := d.guard.roleOf(r); {
	case !d.guard.open && needs == operator && !isForPrograms(r) && r.URL.Query().Has("token"):
		d.signInByLink(w, r)
	case has >= needs:
		return true
	case has == producer:
		d.fail(w, r, refusal(http.StatusForbidden, "the dispatch_token can only dispatch; use the token for this"))
	case isForPrograms(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		d.fail(w, r, refusal(http.StatusUnauthorized, "the token is missing or wrong; send the header Authorization: Bearer TOKEN"))
	default:
		d.askForToken(w, r)
	}
	return false
}

// signInByLink redirects whether the token is right or wrong, so that it leaves the address bar.
func (d *Dashboard) signInByLink(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	d.tryToken(w, r, query.Get("token"))
	query.Del("token")
	redirect(w, rootOf(r)+addressOf(pageOf(r), query))
}

func (d *Dashboard) askForToken(w http.ResponseWriter, r *http.Request) {
	back := "./"
	if r.Method == http.MethodGet {
		back = addressOf(pageOf(r), r.URL.Query())
	}
	// A browser holds back a strict cookie when it follows a link from another
	// site, as in an alert's mail. Asked again by this page, it sends it.
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		w.Header().Set("Refresh", "0; url="+rootOf(r)+back)
	}
	d.render(w, r, http.StatusUnauthorized, view{Template: "sign-in", Title: "Sign in", Bare: true, Page: back})
}

func (d *Dashboard) signIn(w http.ResponseWriter, r *http.Request) error {
	d.tryToken(w, r, r.PostFormValue("token"))
	redirect(w, backOf(r))
	return nil
}

func (d *Dashboard) tryToken(w http.ResponseWriter, r *http.Request, token string) {
	if d.guard.roleOfToken(token) == operator {
		setCookie(w, r, sessionCookie, d.guard.session(time.Now().Add(sessionLife)), sessionLife)
	} else {
		leaveNotice(w, r, notice{Text: wrongToken, Bad: true})
	}
}

func (*Dashboard) signOut(w http.ResponseWriter, r *http.Request) error {
	setCookie(w, r, sessionCookie, "", -time.Second)
	redirect(w, "./")
	return nil
}

// setCookie names no path, so that the browser takes the one that the dashboard is mounted under.
func setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// backOf returns the page that a form asks to return to, which can only be one of ours.
func backOf(r *http.Request) string {
	back, err := url.Parse(r.FormValue("back"))
	if err != nil {
		return "./"
	}
	return addressOf(lastName(back.Path), back.Query())
}

func pageOf(r *http.Request) string { return lastName(r.URL.Path) }

func lastName(p string) string {
	_, name := path.Split(path.Clean("/" + p))
	return name
}

// addressOf is relative to the dashboard's root, where all pages are.
func addressOf(page string, query url.Values) string {
	return (&url.URL{Path: "./" + page, RawQuery: query.Encode()}).String()
}
