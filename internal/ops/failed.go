package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// DeadLetters lists each failure transport's dead letters, newest first. The query's state is ignored.
func (o *Ops) DeadLetters(ctx context.Context, q Query) (Page, error) {
	queues, err := o.failureQueues(q.Transport)
	if err != nil {
		return Page{}, err
	}
	var sections []section
	for _, queue := range queues {
		sections = append(sections, section{queue, sqlqueue.Dead})
	}
	return o.page(ctx, sections, q)
}

// DeadLetter is [Ops.Message] for a dead letter only.
func (o *Ops) DeadLetter(ctx context.Context, id int64) (Detail, error) {
	if _, err := o.findDead(ctx, "", []int64{id}); err != nil {
		return Detail{}, err
	}
	return o.Message(ctx, "", id)
}

// DeadStats sums up dead letters.
type DeadStats struct {
	Total  int64       `json:"total"`
	Groups []DeadGroup `json:"groups"` // the largest, which need not add up to Total
}

// A DeadGroup is the dead letters with one type and error.
type DeadGroup struct {
	Type  string    `json:"type"`
	Error string    `json:"error"`
	Count int64     `json:"count"`
	First time.Time `json:"first_died_at"`
	Last  time.Time `json:"last_died_at"`
}

// DeadStats groups dead letters by type and error. The query's Max bounds the groups.
func (o *Ops) DeadStats(ctx context.Context, q Query) (DeadStats, error) {
	stats, most := DeadStats{Groups: []DeadGroup{}}, cmp.Or(q.Max, DefaultMax)
	queues, err := o.failureQueues(q.Transport)
	if err := cmp.Or(err, checkListing(q.Filter, most)); err != nil {
		return stats, err
	}
	groups, total, err := o.store.GroupDead(ctx, queues, q.Filter, most)
	for _, g := range groups {
		stats.Groups = append(stats.Groups, DeadGroup{g.Type, g.Error, g.Count, utc(g.First), utc(g.Last)})
	}
	stats.Total = total
	return stats, err
}

// failureQueues returns the queue of the named failure transport, or else those of all in the database.
func (o *Ops) failureQueues(name string) ([]string, error) {
	queues := slices.DeleteFunc(o.queues(), func(queue string) bool { return !o.IsFailure(o.transportOf(queue)) })
	if t, ok := o.bus.Transport(name); ok && !o.IsFailure(t) {
		return nil, refuse("%s is not a failure transport; leave it out to look in all that are", name)
	}
	if name != "" {
		queue, err := o.queueNamed(name, queues)
		return []string{queue}, err
	}
	if len(queues) == 0 {
		return nil, refuse("no failure transport is kept in the database; give failure_transport one that has no dsn")
	}
	return queues, nil
}

// findDead returns the dead letters with all of the ids, ascending.
func (o *Ops) findDead(ctx context.Context, transportName string, ids []int64) ([]sqlqueue.Summary, error) {
	found, err := o.store.Find(ctx, ids)
	if err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(m sqlqueue.Summary) bool {
		return !o.isDead(m) || transportName != "" && transportName != o.nameOf(m.Queue)
	})
	if absent := missing(ids, found); len(absent) > 0 {
		return nil, notFound("there is no dead letter %s; `worker failed show` lists them", listIDs(absent))
	}
	return found, nil
}

// homeOf returns the transport that a dead letter's origin means, or nil if
// none has that queue name, or those of several stores do.
func (o *Ops) homeOf(origin string) (home *messenger.Transport) {
	for _, t := range o.bus.Transports() {
		switch {
		case t.Queue != origin || t.Store == nil:
		case home == nil:
			home = t
		case home.Store != t.Store:
			return nil
		}
	}
	return home
}

// A Choice says which dead letters to act on: some ids, a filter's result, or all.
type Choice struct {
	IDs []int64
	All bool
	sqlqueue.Filter
	// Transport narrows any of those to one failure transport.
	Transport string
}

// A Selection is the dead letters that met a choice when it was made. It can
// be acted on once, and gives no letter twice, even one that dies again.
type Selection struct {
	Count int64

	ops  *Ops
	next func(ctx context.Context, most int) ([]sqlqueue.Summary, error)
}

// Select counts the chosen dead letters, so that the operator can be asked before
// anything changes. An id that is not a dead letter's is an error.
func (o *Ops) Select(ctx context.Context, c Choice) (*Selection, error) {
	queues, err := o.failureQueues(c.Transport)
	filtered := c.Filter != sqlqueue.Filter{}
	switch err = cmp.Or(err, checkListing(c.Filter, 1)); {
	case err != nil:
		return nil, err
	case len(c.IDs) > 0 && (c.All || filtered):
		return nil, refuse("ids do not go with --all or a filter; give one or the other")
	case len(c.IDs) > 0:
		return o.selectByID(ctx, c)
	case !c.All && !filtered:
		return nil, refuse("say which dead letters: give their ids, a filter such as --type, or --all")
	}
	walk, err := o.store.WalkDead(ctx, queues, c.Filter)
	if err != nil {
		return nil, err
	}
	return &Selection{Count: walk.Count, ops: o, next: walk.Next}, nil
}

func (o *Ops) selectByID(ctx context.Context, c Choice) (*Selection, error) {
	letters, err := o.findDead(ctx, c.Transport, c.IDs)
	if err != nil {
		return nil, err
	}
	return &Selection{Count: int64(len(letters)), ops: o, next: func(_ context.Context, most int) (batch []sqlqueue.Summary, _ error) {
		n := min(most, len(letters))
		batch, letters = letters[:n], letters[n:]
		return batch, nil
	}}, nil
}
