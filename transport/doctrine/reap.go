package doctrine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/messenger/messenger/transport/internal/broker"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

const silence = "its worker went silent"

// A sighting is a row that one of our workers holds, with its mark. Each renewal changes the mark.
type sighting struct {
	id   int64
	mark string
}

func (s sighting) holder() holder { return holder(s.mark[holderAt:]) }

func (s *Store) marks(ctx context.Context, queues []string) (seen []sighting, err error) {
	args := sqldb.Args{"queues": column(queues, func(queue string) string { return s.queue(queue).Name })}
	err = s.db.Reserved().Read(ctx, s.sql.readMarks.With(args).Each(func(row sqldb.Row) error {
		var one sighting
		err := row.Scan(&one.id, &one.mark)
		if len(one.mark) == markSize {
			seen = append(seen, one)
		}
		return err
	}))
	return seen, err
}

// Release frees the messages of a worker whose process has ended, in the queues
// that the options list, and returns their number. With a cause, the end counts
// against them as a crash.
func (s *Store) Release(ctx context.Context, worker int64, cause string) (int64, error) {
	if err := s.ready(ctx); err != nil {
		return 0, err
	}
	return s.release(ctx, slices.Collect(maps.Keys(s.options.Queues)), worker, cause)
}

func (s *Store) release(ctx context.Context, queues []string, worker int64, cause string) (int64, error) {
	seen, err := s.marks(ctx, queues)
	if err != nil {
		return 0, err
	}
	name := holderOf(worker, 0).worker()
	seen = slices.DeleteFunc(seen, func(one sighting) bool { return one.holder().worker() != name })
	return s.takeBack(ctx, seen, cause, len(seen) == 1)
}

// takeBack frees the rows that still have the marks that were seen.
func (s *Store) takeBack(ctx context.Context, seen []sighting, cause string, lone bool) (int64, error) {
	if len(seen) == 0 {
		return 0, nil
	}
	rows, err := s.readRows(ctx, s.sql.readHeld.With(sqldb.Args{"ids": column(seen, func(one sighting) int64 { return one.id })}))
	if err != nil {
		return 0, err
	}
	var changes []change
	for _, one := range seen {
		r := rows[one.id]
		if r == nil || r.headers[:min(markSize, len(r.headers))] != one.mark {
			continue
		}
		c := holding{r, one.holder()}.released()
		if cause != "" {
			d := s.delivery(r)
			c.headers = headersWith(d, broker.Crashed(d, lone, cause).Record)
		}
		changes = append(changes, c)
	}
	freed := idSet{}
	err = s.db.Reserved().Run(ctx, s.putBack(changes, freed)...)
	return int64(len(freed)), err
}

// A watch frees the rows of our workers whose marks have stood still for a lease.
// It compares no clocks, and starts again after a gap in which nobody could renew.
type watch struct {
	*lease
	interval time.Duration
	last     time.Time
	since    map[sighting]time.Time
}

func (w *watch) patrol(ctx context.Context) error {
	ended := holderOf(w.worker.ID, w.lastToken.Load())
	seen, err := w.store.marks(ctx, w.worker.Queues)
	if err != nil {
		return err
	}
	others, strays := w.sort(seen, ended)
	if _, err := w.store.takeBack(ctx, strays, "", false); err != nil {
		return err
	}
	for _, rows := range w.silent(others, time.Now()) {
		freed, err := w.store.takeBack(ctx, rows, silence, len(rows) == 1)
		if err != nil {
			return err
		}
		w.store.options.Log.Warn("freed the messages of a worker that went silent", "messages", freed)
	}
	return nil
}

// sort returns the rows of other workers, and ours from claims whose answers were lost.
func (w *watch) sort(seen []sighting, ended holder) (others, strays []sighting) {
	held := w.heldIDs()
	slices.Sort(held)
	for _, one := range seen {
		_, known := slices.BinarySearch(held, one.id)
		if h := one.holder(); h.worker() != ended.worker() {
			others = append(others, one)
		} else if !known && h <= ended {
			strays = append(strays, one)
		}
	}
	return others, strays
}

// silent returns, by worker, the rows whose lease has run out.
func (w *watch) silent(others []sighting, now time.Time) map[string][]sighting {
	before := w.since
	if now.Sub(w.last) > 2*w.interval {
		before = nil
	}
	w.last, w.since = now, map[sighting]time.Time{}
	expired := map[string][]sighting{}
	for _, one := range others {
		first, known := before[one]
		if !known {
			first = now
		}
		if w.since[one] = first; now.Sub(first) >= w.store.options.Lease {
			expired[one.holder().worker()] = append(expired[one.holder().worker()], one)
		}
	}
	return expired
}
