package sqlqueue

import (
	"context"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

const deadRows = `FROM messenger_messages WHERE queue_name = ANY(@queues) AND NOT parked AND ` + matchesDeadFilter

var (
	groupDead = &statement{SQL: `
		SELECT type, last_error, count(*), seconds(min(available_at)), seconds(max(available_at)), (sum(count(*)) OVER ())::bigint
		` + deadRows + ` GROUP BY type, last_error ORDER BY count(*) DESC, type, last_error LIMIT @max`}

	boundDead = &statement{SQL: `
		SELECT count(*), coalesce(min(id), 0) - 1, coalesce(max(id), 0), coalesce(max(available_at)::text, '') ` + deadRows}

	// nextDead walks by id, so that a key's letters come in order and none comes twice.
	nextDead = &statement{SQL: selectSummary + `
		WHERE id > @after_id AND id <= @last_id AND queue_name = ANY(@queues)
		  AND available_at <= @latest::text::timestamptz AND ` + matchesDeadFilter + `
		ORDER BY id LIMIT @max`}
)

// A DeadGroup is the dead letters with one type and error.
type DeadGroup struct {
	Type, Error string
	Count       int64
	First, Last time.Time // of their deaths
}

// GroupDead returns the largest groups of the dead letters in some failure
// queues, and how many letters there are in all groups.
func (s *Store) GroupDead(ctx context.Context, queues []string, filter Filter, most int) (groups []DeadGroup, total int64, err error) {
	a := filter.addArgs(args{"queues": queues, "max": most})
	err = s.read(ctx, groupDead.With(a).Each(func(row sqldb.Row) error {
		var (
			g           DeadGroup
			first, last float64
		)
		err := row.Scan(&g.Type, &g.Error, &g.Count, &first, &last, &total)
		g.First, g.Last = sqldb.Time(first), sqldb.Time(last)
		groups = append(groups, g)
		return err
	}))
	return groups, total, err
}

// A DeadWalk goes once through the dead letters that matched a filter when it
// was made. Between batches it holds no snapshot and no lock.
type DeadWalk struct {
	Count int64

	store  *Store
	filter Filter
	queues []string
	began  time.Time

	after, last int64
	latest      string // when the last of them died
}

// WalkDead counts the matching dead letters of some failure queues.
func (s *Store) WalkDead(ctx context.Context, queues []string, filter Filter) (*DeadWalk, error) {
	w := &DeadWalk{store: s, filter: filter, queues: queues, began: time.Now()}
	return w, s.read(ctx, boundDead.With(filter.addArgs(args{"queues": queues})).Into(&w.Count, &w.after, &w.last, &w.latest))
}

// Next returns the next letters by ascending id, and none at the end.
func (w *DeadWalk) Next(ctx context.Context, most int) (letters []Summary, err error) {
	if w.Count == 0 || w.after >= w.last {
		return nil, nil
	}
	filter := w.filter
	if filter.Since > 0 { // a slow walk must not lose letters that it has counted
		filter.Since += time.Since(w.began)
	}
	a := filter.addArgs(args{"queues": w.queues, "after_id": w.after, "last_id": w.last, "latest": w.latest, "max": most})
	if err := w.store.read(ctx, nextDead.With(a).Each(collectSummaries(&letters))); err != nil || len(letters) == 0 {
		return nil, err
	}
	w.after = letters[len(letters)-1].ID
	return letters, nil
}
