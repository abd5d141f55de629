package ops

import (
	"context"
	"slices"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A Retry adjusts how dead letters are retried.
type Retry struct {
	Run
	// To names the transport that takes them, in place of each one's origin.
	To string
	// OutOfOrder lets a letter run after later messages with its key.
	OutOfOrder bool
}

// CheckRetry reports why [Selection.Retry] would refuse r, without asking a store.
func (o *Ops) CheckRetry(r Retry) error {
	var names []string
	for _, t := range o.bus.Transports() {
		if t.Store != nil && !o.IsFailure(t) {
			names = append(names, t.Name)
		}
	}
	if r.To == "" || slices.Contains(names, r.To) {
		return nil
	}
	if o.HasTransport(r.To) {
		return refuse("no worker would take the letters from %s; %s", r.To, suggest.Hint("", names))
	}
	return notFound("there is no transport %.60q; %s", r.To, suggest.Hint(r.To, names))
}

// Retry moves the letters back for the workers to handle. After an error the
// tally says how far it got.
func (s *Selection) Retry(ctx context.Context, r Retry) (*Tally, error) {
	o := s.ops
	if err := o.CheckRetry(r); err != nil {
		return &Tally{}, err
	}
	return s.each(ctx, r.Run, func(ctx context.Context, letters []sqlqueue.Summary, tally *Tally) error {
		byTarget := o.byTarget(letters, r.To, tally)
		for _, t := range o.bus.Transports() {
			move := o.retryInDatabase
			if !o.inDatabase(t) {
				move = o.retryElsewhere
			}
			verdicts, err := move(ctx, byTarget[t], t, r)
			for _, m := range byTarget[t] {
				if verdict, ok := verdicts[m.ID]; ok {
					tally.record(m.ID, verdict)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// byTarget skips the letters that have nowhere to go.
func (o *Ops) byTarget(letters []sqlqueue.Summary, to string, tally *Tally) map[*messenger.Transport][]sqlqueue.Summary {
	groups := map[*messenger.Transport][]sqlqueue.Summary{}
	for _, m := range letters {
		target, named := o.bus.Transport(to)
		if !named {
			target = o.homeOf(m.Origin)
		}
		switch {
		case target != nil && !o.IsFailure(target):
			groups[target] = append(groups[target], m)
		case m.Origin == "" || target != nil:
			tally.skip(m.ID, noOrigin)
		default:
			tally.skip(m.ID, unknownOrigin)
		}
	}
	return groups
}

type verdicts = map[int64]sqlqueue.Verdict

func (o *Ops) retryInDatabase(ctx context.Context, letters []sqlqueue.Summary, t *messenger.Transport, r Retry) (verdicts, error) {
	return o.store.Retry(ctx, letters, sqlqueue.Retry{Queue: t.Queue, OutOfOrder: r.OutOfOrder, DryRun: r.DryRun})
}

// retryElsewhere sends the letters to another store, and then removes them here.
func (o *Ops) retryElsewhere(ctx context.Context, letters []sqlqueue.Summary, t *messenger.Transport, r Retry) (verdicts, error) {
	result := verdicts{}
	var fit []sqlqueue.Summary
	for _, m := range letters {
		switch {
		case m.Key != "" && !t.Store.Abilities().Has(transport.Keys):
			result[m.ID] = unsendable
		case m.Overtaken && !r.OutOfOrder:
			result[m.ID] = sqlqueue.Overtaken
		case r.DryRun:
			result[m.ID] = sqlqueue.Retried
		default:
			fit = append(fit, m)
		}
	}
	err := o.store.Export(ctx, fit, func(contents []*transport.Delivery) ([]int64, error) { return sendAgain(ctx, contents, t, result) })
	for _, m := range fit {
		if _, judged := result[m.ID]; !judged && err == nil {
			result[m.ID] = sqlqueue.Unavailable
		}
	}
	return result, err
}

// sendAgain returns the ids of the letters that t has taken.
func sendAgain(ctx context.Context, letters []*transport.Delivery, t *messenger.Transport, result verdicts) (sent []int64, err error) {
	var (
		messages []transport.Message
		ids      []int64
	)
	for _, d := range letters {
		id, _ := ParseID(d.ID) // the database wrote it
		m := transport.Message{
			Queue: t.Queue, Type: d.Type, Body: d.Body, Headers: d.Headers, Key: d.Key, KeyMode: d.KeyMode, TTL: t.TTL,
			Record: transport.Record{Handled: d.Handled, History: d.History},
		}
		if shared, ok := t.Store.(transport.Shared); whyUnsendable(d, &m) != nil || ok && shared.Adapt(&m, nil) != nil {
			result[id] = unsendable
			continue
		}
		messages, ids = append(messages, m), append(ids, id)
	}
	if len(messages) == 0 {
		return nil, nil
	}
	receipts, err := t.Store.Send(ctx, messages)
	if err != nil {
		return nil, err
	}
	for i, receipt := range receipts {
		if result[ids[i]] = sqlqueue.KeyTaken; !receipt.Duplicate {
			result[ids[i]], sent = sqlqueue.Retried, append(sent, ids[i])
		}
	}
	return sent, nil
}
