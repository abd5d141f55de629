package alerts

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const (
	// lateness is how long after its time of death a letter's commit may still be found.
	lateness = 2 * time.Minute

	groupsShown, groupsKept = 10, 1000
)

// deadLetterSubjects reads the table, where dead letters of every cause end up.
func (w *Watch) deadLetterSubjects() (subjects []*subject) {
	var queues []string
	var elsewhere []*messenger.Transport
	for _, t := range w.Bus.Transports() {
		switch {
		case !w.ops.IsFailure(t):
		case t.Store == w.Store:
			queues = append(queues, t.Queue)
		case t.Store != nil:
			elsewhere = append(elsewhere, t)
		}
	}
	for i := range w.Destinations {
		if d := &w.Destinations[i]; d.DeadLetters {
			subjects = append(subjects, &subject{look: func(ctx context.Context) error { return w.tellOfDeaths(ctx, d, queues) }})
			for _, t := range elsewhere {
				subjects = append(subjects, &subject{look: func(ctx context.Context) error { return w.tellOfGrowth(ctx, d, t) }})
			}
		}
	}
	return subjects
}

// A pace spaces digests further apart for as long as they keep coming.
type pace struct {
	Last time.Time
	Gap  time.Duration
}

func (p *pace) allows(now time.Time) bool { return now.Sub(p.Last) >= p.Gap }

func (p *pace) advance(now time.Time, t Timing) {
	if calm := now.Sub(p.Last) > 2*p.Gap; calm {
		p.Gap = t.Digest
	} else {
		p.Gap = min(2*p.Gap, t.Reminder)
	}
	p.Last = now
}

// deathsTold covers the letters that died up to Last. One that died after Settled
// may yet commit, so Recent counts those that were there, by a hash of their group.
type deathsTold struct {
	pace
	Settled time.Time
	Recent  map[uint8]int64
}

func (w *Watch) tellOfDeaths(ctx context.Context, d *Destination, queues []string) error {
	return tell(ctx, w, d, deadLetter, func(told *deathsTold, now time.Time) (alert *Alert, err error) {
		if !told.allows(now) {
			return nil, nil //nolint:nilnil // no alert
		}
		span := sqlqueue.DeathSpan{From: told.Settled, Seen: told.Last, Recent: now.Add(-lateness), To: now}
		if span.Recent.Before(span.From) {
			span.Recent = span.From
		}
		news := newDigest(told.Recent)
		err = w.Store.CountDeaths(ctx, queues, span, news.add)
		switch {
		case news.count > 0:
			told.advance(now, w.Timing)
			told.Settled, told.Recent = span.Recent, news.recent
			alert = news.alert()
		case span.Recent.After(told.Last): // nothing can be late any more
			told.Settled, told.Recent = told.Last, nil
		}
		return alert, err
	})
}

// A digest sums up the dead letters that nobody has been told of.
type digest struct {
	told, recent map[uint8]int64
	groups       map[string]*Group
	count        int64
}

func newDigest(told map[uint8]int64) *digest {
	d := &digest{told: map[uint8]int64{}, recent: map[uint8]int64{}, groups: map[string]*Group{}}
	maps.Copy(d.told, told)
	return d
}

func (d *digest) add(deaths sqlqueue.Deaths) {
	name := deaths.Type + "\n" + shapeOf(deaths.Error)
	hash := uint8(crc32.ChecksumIEEE([]byte(name))) //nolint:gosec // its low byte
	if deaths.AfterRecent > 0 {
		d.recent[hash] += deaths.AfterRecent
	}
	known := min(d.told[hash], deaths.UpToSeen)
	d.told[hash] -= known
	untold := deaths.AfterSeen + deaths.UpToSeen - known
	d.count += untold

	if untold > 0 && d.groups[name] == nil && len(d.groups) < groupsKept {
		d.groups[name] = &Group{Type: oneLine(deaths.Type), ID: deaths.LastID, Error: oneLine(deaths.Error)}
	}
	if group := d.groups[name]; group != nil {
		group.Count += untold
	}
}

// shapeOf drops the words that hold digits, as ids and times would make each error a group of its own.
func shapeOf(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool { return strings.ContainsAny(word, "0123456789") }), " ")
}

func (d *digest) alert() *Alert {
	groups := slices.SortedFunc(maps.Values(d.groups), func(a, b *Group) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID)) })
	alert := &Alert{Event: deadLetter, Count: d.count}
	lines, rest := []string{human.Count(d.count, "new dead letter")}, d.count
	for _, g := range groups[:min(len(groups), groupsShown)] {
		alert.Groups = append(alert.Groups, *g)
		lines = append(lines, fmt.Sprintf("%d x %s, such as message %d: %s", g.Count, g.Type, g.ID, g.Error))
		rest -= g.Count
	}
	if rest > 0 {
		lines = append(lines, fmt.Sprintf("%d with other types or errors", rest))
	}
	alert.Text = strings.Join(append(lines, "See them with `worker failed show`, and once the cause is mended run `worker failed retry`."), "\n")
	return alert
}

// growthTold is how full a failure transport in another store was, which is all that such a store tells.
type growthTold struct {
	pace
	Count int64
}

func (w *Watch) tellOfGrowth(ctx context.Context, d *Destination, t *messenger.Transport) error {
	return tell(ctx, w, d, deadLetter+" "+t.Name, func(told *growthTold, now time.Time) (alert *Alert, err error) {
		depths, err := t.Store.Depth(ctx, []string{t.Queue})
		if err != nil {
			return nil, err
		}
		switch growth := depths[0].Due + depths[0].Delayed + depths[0].Running - told.Count; {
		case growth < 0:
			told.Count += growth
		case growth > 0 && told.allows(now):
			told.Count += growth
			told.advance(now, w.Timing)
			alert = &Alert{Event: deadLetter, Count: growth, Transport: t.Name,
				Text: fmt.Sprintf("%s in %s\nSee them with the tools of that transport's store.", human.Count(growth, "new dead letter"), t.Name)}
		}
		return alert, nil
	})
}
