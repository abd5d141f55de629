// Package dashboard serves an app's web pages, its JSON API, /metrics and /healthz.
//
// Its links are relative, so it can be mounted under any path:
//
//	d, err := dashboard.New(a, dashboard.Options{OwnLogin: true})
//	defer d.Close()
//	mux.Handle("/admin/queue/", requireAdmin(http.StripPrefix("/admin/queue", d)))
package dashboard

import (
	"context"
	"net/http"
	"time"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
)

// Options say who may use a [Dashboard].
type Options struct {
	// Token opens everything, and DispatchToken, if set, only dispatching.
	Token, DispatchToken string
	// OwnLogin takes the place of both: the application admits only its operators.
	OwnLogin bool
	// Host narrows /healthz to the workers of one host.
	Host string
}

// A Dashboard is an [http.Handler]. It asks the database nothing while nobody is looking.
type Dashboard struct {
	app      *app.App
	ops      *ops.Ops
	guard    *guard
	snapshot *snapshot
	mux      *http.ServeMux
	origins  *http.CrossOriginProtection
}

// New needs a token or OwnLogin.
func New(a *app.App, options Options) (*Dashboard, error) {
	guard, err := newGuard(options)
	if err != nil {
		return nil, err
	}
	d := &Dashboard{app: a, ops: ops.New(a.Bus, a.Store), guard: guard, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection()}
	d.snapshot = newSnapshot(a, d.ops, options.Host)
	for _, r := range d.routes() {
		d.mux.Handle(r.pattern, d.limited(r))
	}
	return d, nil
}

// Close ends the queries that run in the background. Call it before the app's.
func (d *Dashboard) Close() { d.snapshot.close() }

// A route is an address, who may use it, and how much it may take.
type route struct {
	pattern string
	needs   role
	limits  limits
	serve   func(http.ResponseWriter, *http.Request) error
}

type limits struct {
	body int64
	time time.Duration
}

var (
	probing = limits{0, 5 * time.Second} // an answer in an outage, before a scraper gives up
	looking = limits{64 << 10, 30 * time.Second}
	acting  = limits{1 << 20, 5 * time.Minute}
	sending = limits{2 * transport.MaxBody, time.Minute}
)

func (d *Dashboard) routes() []route {
	return []route{
		{"GET /{$}", operator, looking, d.overviewPage},
		{"GET /workers", operator, looking, d.workersPage},
		{"GET /messages", operator, looking, d.messagesPage},
		{"GET /message", operator, looking, d.messagePage},
		{"GET /dead-letters", operator, looking, d.deadLettersPage},
		{"GET /schedules", operator, looking, d.schedulesPage},

		{"POST /pause", operator, acting, d.button(d.pressPause)},
		{"POST /resume", operator, acting, d.button(d.pressResume)},
		{"POST /cancel", operator, acting, d.button(d.pressCancel)},
		{"POST /rerun", operator, acting, d.button(d.pressRerun)},
		{"POST /retry", operator, acting, d.button(d.pressRetry)},
		{"POST /remove", operator, acting, d.button(d.pressRemove)},
		{"POST /stop-workers", operator, acting, d.button(d.pressStopWorkers)},
		{"POST /run-schedule", operator, acting, d.button(d.pressRunSchedule)},

		{"POST /sign-in", anyone, looking, d.signIn},
		{"POST /sign-out", anyone, looking, d.signOut},
		{"GET /static/{name}", anyone, looking, serveStatic}, // the sign-in page needs them
		{"GET /healthz", anyone, probing, d.healthz},
		{"GET /metrics", operator, probing, d.metrics},

		{"POST /api/messages", producer, sending, d.dispatchOne},
		{"POST /api/messages/bulk", producer, sending, d.dispatchBulk},
		{"GET /api/messages", operator, looking, answer(d.listMessages)},
		{"GET /api/messages/{id}", operator, looking, answer(d.getMessage)},
		{"POST /api/messages/{id}/cancel", operator, acting, change(d, d.cancel)},
		{"POST /api/messages/{id}/rerun", operator, acting, change(d, d.rerun)},
		{"GET /api/dead-letters", operator, looking, answer(d.listDeadLetters)},
		{"GET /api/dead-letters/groups", operator, looking, answer(d.groupDeadLetters)},
		{"POST /api/dead-letters/retry", operator, acting, change(d, d.retry)},
		{"POST /api/dead-letters/remove", operator, acting, change(d, d.remove)},
		{"GET /api/stats", operator, looking, answer(d.stats)},
		{"GET /api/activity", operator, looking, answer(d.activity)},
		{"GET /api/findings", operator, looking, answer(d.findings)},
		{"POST /api/transports/{name}/pause", operator, acting, change(d, d.pause)},
		{"POST /api/transports/{name}/resume", operator, acting, change(d, d.resume)},
		{"GET /api/workers", operator, looking, answer(d.workers)},
		{"POST /api/workers/stop", operator, acting, change(d, d.stopWorkers)},
		{"GET /api/schedules", operator, looking, answer(d.schedules)},
		{"POST /api/schedules/{name}/run", operator, acting, change(d, d.runSchedule)},
		{"GET /api/locks", operator, looking, answer(d.locks)},
		{"GET /api/openapi.yaml", producer, looking, serveOpenAPI},

		{"/", operator, looking, d.noRoute},
	}
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentSecurityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	d.mux.ServeHTTP(w, r)
}

func (d *Dashboard) limited(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !d.admit(w, r, route.needs) {
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), route.limits.time)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, route.limits.body)
		if r.ContentLength > route.limits.body {
			d.fail(w, r, &http.MaxBytesError{Limit: route.limits.body})
		} else if err := route.serve(w, r); err != nil {
			d.fail(w, r, err)
		}
	}
}

// noRoute tells a wrong method from a wrong path.
func (d *Dashboard) noRoute(w http.ResponseWriter, r *http.Request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, pattern := d.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != r.Pattern {
			w.Header().Add("Allow", method)
		}
	}
	if allowed := w.Header().Get("Allow"); allowed != "" {
		return refusal(http.StatusMethodNotAllowed, "this address does not take %.20s; use %s", r.Method, allowed)
	}
	return refusal(http.StatusNotFound, "there is nothing at %.100q; check the address, or see api/openapi.yaml", r.URL.Path)
}

// redirect keeps the address relative, as [http.Redirect] would not.
func redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}
