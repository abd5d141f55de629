package dashboard

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// shownBody is how much of a body a page holds.
const shownBody = 256 << 10

// A listing is a page of messages, with the way to the next.
type listing struct {
	ops.Page
	Query url.Values // without the place in the listing
	Later bool       // it is not the first page
}

func newListing(page ops.Page, query url.Values) listing {
	l := listing{Page: page, Query: maps.Clone(query), Later: query.Get("after") != ""}
	l.Query.Del("after")
	return l
}

// typed returns a search form's fields, without the empty ones and the spaces that come with pasting.
func typed(r *http.Request) url.Values {
	query := r.URL.Query()
	for name := range query {
		if value := strings.TrimSpace(query.Get(name)); value == "" {
			query.Del(name)
		} else if query.Get("exact") != "true" {
			query.Set(name, value)
		}
	}
	return query
}

type messagesView struct {
	listing
	States     []string
	Transports []string
	Keeps      bool // some transport has keep_handled
}

func (d *Dashboard) messagesPage(w http.ResponseWriter, r *http.Request) error {
	query := typed(r)
	if query.Has("id") {
		redirect(w, link("message", "id", strings.TrimPrefix(query.Get("id"), "#")))
		return nil
	}
	q, err := parseQuery(query, messageParameters)
	if err != nil {
		return err
	}
	page, err := d.ops.Messages(r.Context(), q)
	if err != nil {
		return err
	}
	v := messagesView{listing: newListing(page, query), States: []string{"running", "waiting", "delayed", "blocked", "finished"}}
	for _, t := range d.app.Config.Transports {
		v.Keeps = v.Keeps || t.KeepHandled > 0
		if t.DSN == "" && !d.app.Config.IsFailureTransport(t.Name) {
			v.Transports = append(v.Transports, t.Name)
		}
	}
	if q.Transport != "" && !slices.Contains(v.Transports, q.Transport) {
		v.Transports = append(v.Transports, q.Transport)
	}
	d.render(w, r, http.StatusOK, view{Template: "messages", Title: "Messages", Page: v})
	return nil
}

type messageView struct {
	ops.Detail
	Cut     bool     // the body is not all there
	Targets []string // where a dead letter can be retried
}

func (d *Dashboard) messagePage(w http.ResponseWriter, r *http.Request) error {
	m, err := d.getMessage(r)
	if request, ok := errors.AsType[*ops.RequestError](err); ok && request.NotFound {
		d.render(w, r, http.StatusNotFound, view{Template: "message-gone", Title: "Message " + argument(r, "id")})
		return nil
	}
	if err != nil {
		return err
	}
	v := messageView{Detail: m, Cut: len(m.Body) > shownBody, Targets: d.app.Consumable()}
	v.Body = strings.ToValidUTF8(m.Body[:min(len(m.Body), shownBody)], "")
	slices.Reverse(v.History)
	moving := m.State != sqlqueue.Dead && !m.State.Kept()
	d.render(w, r, http.StatusOK, view{Template: "message", Title: "Message " + argument(r, "id"), Live: moving && !v.Cut, Page: v})
	return nil
}

type deadView struct {
	listing
	Filter filter
	// Chosen is the query that selects all that the page counts.
	Chosen url.Values
	Total  int64
	Groups []deadGroup
}

type deadGroup struct {
	ops.DeadGroup
	Query url.Values
}

func (d *Dashboard) deadLettersPage(w http.ResponseWriter, r *http.Request) error {
	query := typed(r)
	q, err := parseQuery(query, deadParameters)
	if err != nil {
		return err
	}
	v := deadView{Filter: filterOf(query), Chosen: filterOf(query).Query()}
	if q.Filter == (sqlqueue.Filter{}) {
		v.Chosen.Set("all", "true")
	}
	groups := d.deadGroups(r, q)
	page, err := d.ops.DeadLetters(r.Context(), q)
	if err = cmp.Or(err, groups.Err); err != nil {
		return err
	}
	v.listing, v.Total = newListing(page, query), groups.Value.Total
	for _, g := range groups.Value.Groups {
		f := v.Filter
		f.Type, f.Error, f.Exact = g.Type, g.Error, true
		v.Groups = append(v.Groups, deadGroup{g, f.Query()})
	}
	// Rows that moved by themselves would put another group's button under the pointer.
	settling := d.snapshot.dead.isLoading()
	d.render(w, r, http.StatusOK, view{Template: "dead-letters", Title: "Dead letters", Live: settling, AsOf: groups.At, Loading: !groups.Known(), Page: v})
	return nil
}

// deadGroups takes the snapshot's, unless the query is a search.
func (d *Dashboard) deadGroups(r *http.Request, q ops.Query) reading[ops.DeadStats] {
	if q.Transport == "" && q.Filter == (sqlqueue.Filter{}) {
		ctx, cancel := briefly(r)
		defer cancel()
		return d.snapshot.dead.get(ctx)
	}
	groups, err := d.ops.DeadStats(r.Context(), ops.Query{Transport: q.Transport, Filter: q.Filter})
	return reading[ops.DeadStats]{Value: groups, Err: err, At: time.Now()}
}
