package dashboard

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/version"
)

//go:embed templates static
var files embed.FS

// templates are parsed on first use, to spare every command that serves no page.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"number": number, "counted": counted, "size": size, "lasting": lasting, "when": when, "percent": percent,
		"sentence": sentence, "prose": prose, "link": link, "with_query": withQuery, "button": newButton,
		"page_of_finding": pageOfFinding, "line": human.Line,
	}).ParseFS(files, "templates/*.html"))
})

// patience is how long a page waits for the snapshot, before it shows what there is.
const patience = 100 * time.Millisecond

func briefly(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), patience)
}

// A view is a page in its frame.
type view struct {
	Template, Title string
	Page            any // what the template takes

	Bare    bool      // it has no menu, for those who have not signed in
	Live    bool      // the browser keeps it current
	Loading bool      // the snapshot has nothing for it yet
	AsOf    time.Time // when its numbers were read
}

// Stale reports whether the numbers are old enough to say so.
func (v view) Stale() bool { return !v.AsOf.IsZero() && time.Since(v.AsOf) > 5*time.Second }

type frame struct {
	view
	Content     template.HTML
	Root, Here  string
	Notice      notice
	DeadLetters int64
	SignOut     bool
	Version     string
}

func (d *Dashboard) render(w http.ResponseWriter, r *http.Request, status int, v view) {
	f := frame{view: v, Root: rootOf(r), Here: addressOf(pageOf(r), r.URL.Query()), SignOut: !d.guard.open, Version: version.String()}
	if w.Header().Get("Refresh") == "" {
		f.Notice = takeNotice(w, r)
	}
	if !v.Bare {
		stats, _ := d.snapshot.stats.ask()
		f.DeadLetters = sumUp(stats.Value.Transports).Dead
	}
	var content, whole bytes.Buffer
	err := templates().ExecuteTemplate(&content, v.Template, f)
	if f.Content = template.HTML(content.String()); err == nil { // a template has escaped it
		err = templates().ExecuteTemplate(&whole, "frame", f)
	}
	if err != nil {
		d.app.Logger.Error("cannot draw a page", "page", v.Template, "error", err)
		http.Error(w, "this page cannot be drawn; the log says why", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = whole.WriteTo(w)
}

// rootOf leads from a mistyped address back to where the pages are.
func rootOf(r *http.Request) string {
	return strings.Repeat("../", max(strings.Count(r.URL.EscapedPath(), "/")-1, 0))
}

func serveStatic(w http.ResponseWriter, r *http.Request) error {
	content, err := files.ReadFile("static/" + r.PathValue("name"))
	if err != nil {
		return refusal(http.StatusNotFound, "there is no such file; reload the page")
	}
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeContent(w, r, r.PathValue("name"), time.Time{}, bytes.NewReader(content))
	return nil
}

// link takes parameters as names and values in turn, and leaves out the empty ones.
func link(page string, parameters ...string) string { return withQuery(page, nil, parameters...) }

func withQuery(page string, base url.Values, parameters ...string) string {
	query := url.Values{}
	for name := range base {
		query.Set(name, base.Get(name))
	}
	for i := 0; i < len(parameters); i += 2 {
		if query.Set(parameters[i], parameters[i+1]); parameters[i+1] == "" {
			query.Del(parameters[i])
		}
	}
	return addressOf(page, query)
}

// A pageButton posts to its action. If it has a question, the browser asks that first.
type pageButton struct{ Label, Class, Action, Back, Question string }

func newButton(label, class, action, back, question string) pageButton {
	return pageButton{label, class, action, back, question}
}
