package ops

import (
	"context"
	"encoding/base64"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A Message is one line of a listing. Of the times from DueAt on, it has the one that its state calls for.
type Message struct {
	ID        int64             `json:"id"`
	Transport string            `json:"transport"`
	Type      string            `json:"type"`
	State     sqlqueue.State    `json:"state"`
	Key       string            `json:"key,omitempty"`
	KeyMode   transport.KeyMode `json:"key_mode,omitempty"`
	WaitsFor  int64             `json:"waits_for,omitempty"` // the message that blocks it
	Size      int64             `json:"body_bytes"`

	Failures  int    `json:"failures"`
	Crashes   int    `json:"crashes"`
	Error     string `json:"error"`            // the latest
	Origin    string `json:"origin,omitempty"` // the transport where it died
	Overtaken bool   `json:"overtaken,omitempty"`

	CreatedAt  time.Time `json:"created_at,omitzero"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	DueAt      time.Time `json:"due_at,omitzero"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	DiedAt     time.Time `json:"died_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// A Detail is one message in full.
type Detail struct {
	Message
	// Body is the text as it was stored, or base64 if BodyBase64 says that it is not text.
	Body       string            `json:"body"`
	BodyBase64 bool              `json:"body_base64,omitempty"`
	Headers    map[string]string `json:"headers,omitempty"`
	Defect     string            `json:"defect,omitempty"` // why its headers cannot be read

	Handled []string          `json:"handled,omitempty"` // the handlers that have succeeded
	History transport.History `json:"history"`
}

// Message returns a message that is in the database or was kept. The transport may be empty.
func (o *Ops) Message(ctx context.Context, transportName string, id int64) (Detail, error) {
	found, err := o.store.Find(ctx, []int64{id})
	if err != nil {
		return Detail{}, err
	}
	content, err := o.store.Content(ctx, id)
	if err != nil {
		return Detail{}, err
	}
	if len(found) == 0 || content == nil {
		return Detail{}, noMessage([]int64{id})
	}

	d := Detail{
		Message: o.messageOf(found[0]), Body: string(content.Body), Headers: content.Headers,
		Handled: content.Handled, History: append(transport.History{}, content.History...),
	}
	if transportName != "" && transportName != d.Transport {
		return Detail{}, notFound("message %d is in %s, not in %.60q; leave the transport out", id, d.Transport, transportName)
	}
	if d.BodyBase64 = !transport.IsText(content.Body); d.BodyBase64 {
		d.Body = base64.StdEncoding.EncodeToString(content.Body)
	}
	if content.Defect != nil {
		d.Defect = content.Defect.Error()
	}
	return d, nil
}

func (o *Ops) messageOf(s sqlqueue.Summary) Message {
	m := Message{
		ID: s.ID, Transport: o.nameOf(s.Queue), Type: s.Type, State: s.State, Key: s.Key, KeyMode: s.KeyMode, WaitsFor: s.WaitsFor,
		Size: s.Size, Failures: s.Failures, Crashes: s.Crashes, Error: s.Error, Origin: s.Origin, Overtaken: s.Overtaken,
		CreatedAt: utc(s.CreatedAt), ExpiresAt: utc(s.ExpiresAt),
	}
	if home := o.homeOf(s.Origin); home != nil {
		m.Origin = home.Name
	}
	switch {
	case s.State == sqlqueue.Running:
		m.StartedAt = utc(s.At)
	case o.isDead(s):
		m.State, m.DiedAt, m.WaitsFor = sqlqueue.Dead, utc(s.At), 0
	case s.State.Kept():
		m.FinishedAt = utc(s.At)
	default:
		m.DueAt = utc(s.At)
	}
	return m
}

// isDead is also true of what plain SQL has put in a failure transport, with no origin.
func (o *Ops) isDead(s sqlqueue.Summary) bool {
	return s.Origin != "" || !s.State.Kept() && o.IsFailure(o.transportOf(s.Queue))
}

// missing returns the ids that none of the messages has.
func missing(ids []int64, found []sqlqueue.Summary) []int64 {
	present := make(map[int64]bool, len(found))
	for _, m := range found {
		present[m.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return present[id] })
}

func noMessage(ids []int64) error {
	return notFound("there is no message %s; it may have been handled, and only a transport with keep_handled remembers those", listIDs(ids))
}
