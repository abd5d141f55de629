package ops

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// The size of a page.
const (
	DefaultMax = 50
	largestMax = 1_000_000
)

// A Query asks for a page of a listing. Its zero fields match everything.
type Query struct {
	Transport string
	State     sqlqueue.State
	sqlqueue.Filter

	Max   int    // defaults to [DefaultMax]
	After string // the Next of the page before
}

// A Page is part of a listing.
type Page struct {
	Messages []Message `json:"messages"`
	// Next, unless it is empty, is the After that gives the following page.
	Next string `json:"next,omitempty"`
}

var (
	// listedStates are in the order of a listing.
	listedStates = []sqlqueue.State{sqlqueue.Running, sqlqueue.Waiting, sqlqueue.Delayed, sqlqueue.Blocked, sqlqueue.Finished}
	otherStates  = []sqlqueue.State{sqlqueue.Handled, sqlqueue.Superseded, sqlqueue.Cancelled, sqlqueue.Dead}
)

// ParseState reads the name of a state, for a [Query].
func ParseState(text string) (sqlqueue.State, error) {
	var names []string
	for _, state := range slices.Concat(listedStates, otherStates) {
		if names = append(names, string(state)); text == string(state) {
			return state, nil
		}
	}
	return "", refuse("not a state; %s", suggest.Hint(text, names))
}

// A section is the part of a listing that one index gives.
type section struct {
	Queue string         `json:"q"`
	State sqlqueue.State `json:"s"`
}

// A cursor is where a page ended.
type cursor struct {
	section
	sqlqueue.Position
}

// Messages lists messages by state and then by transport. It leaves out dead
// letters, unless the query names their state or a failure transport.
func (o *Ops) Messages(ctx context.Context, q Query) (Page, error) {
	inUse, paused, err := o.store.Queues(ctx)
	if err != nil {
		return Page{}, err
	}
	queues := o.queues(inUse, paused)
	if q.Transport != "" {
		queue, err := o.queueNamed(q.Transport, queues)
		if err != nil {
			return Page{}, err
		}
		if queues = []string{queue}; o.IsFailure(o.transportOf(queue)) {
			q.State = cmp.Or(q.State, sqlqueue.Dead)
		} else if q.State == sqlqueue.Dead { // an empty list would say that none of its messages has died
			return Page{}, refuse("the dead letters of %s are in its failure transport; leave the transport out", q.Transport)
		}
	}
	states := listedStates
	if q.State != "" {
		states = []sqlqueue.State{q.State}
	}

	var sections []section
	for _, state := range states {
		for _, queue := range queues {
			if o.IsFailure(o.transportOf(queue)) == (state == sqlqueue.Dead) {
				sections = append(sections, section{queue, state})
			}
		}
	}
	return o.page(ctx, sections, q)
}

func (o *Ops) page(ctx context.Context, sections []section, q Query) (Page, error) {
	page, most := Page{Messages: []Message{}}, cmp.Or(q.Max, DefaultMax)
	if err := checkListing(q.Filter, most); err != nil {
		return page, err
	}
	sections, after, err := resume(sections, q.After)
	if err != nil {
		return page, err
	}

	var last cursor
	for _, s := range sections {
		room := most - len(page.Messages)
		found, err := o.store.List(ctx, sqlqueue.Listing{Queue: s.Queue, State: s.State, Filter: q.Filter, After: after, Max: room + 1})
		if err != nil {
			return page, err
		}
		for _, m := range found[:min(len(found), room)] {
			page.Messages, last = append(page.Messages, o.messageOf(m)), cursor{s, m.Position}
		}
		if len(found) > room {
			page.Next = last.encode()
			break
		}
		after = sqlqueue.Position{}
	}
	return page, nil
}

func checkListing(f sqlqueue.Filter, most int) error {
	switch {
	case most < 0 || most > largestMax:
		return refuse("a page holds 1 to %d lines; ask for fewer, and then for the next page", largestMax)
	case !transport.IsText([]byte(f.Type + " " + f.Key + " " + f.Error)):
		return refuse("a filter is not UTF-8 text, so nothing can match it; check the terminal's encoding")
	}
	return nil
}

// resume drops the sections that earlier pages have covered.
func resume(sections []section, after string) ([]section, sqlqueue.Position, error) {
	if after == "" {
		return sections, sqlqueue.Position{}, nil
	}
	var c cursor
	encoded, err := base64.RawURLEncoding.DecodeString(after)
	if err == nil && json.Unmarshal(encoded, &c) == nil {
		if i := slices.Index(sections, c.section); i >= 0 {
			return sections[i:], c.Position, nil
		}
	}
	return nil, c.Position, refuse("%.30q is not a place in this listing; copy it from the page before, or start again without it", after)
}

func (c cursor) encode() string {
	if c.State != sqlqueue.Blocked { // no other order needs it, and it may be long
		c.Key = ""
	}
	encoded, _ := json.Marshal(c) // strings and numbers always encode
	return base64.RawURLEncoding.EncodeToString(encoded)
}
