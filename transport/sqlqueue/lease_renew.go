package sqlqueue

import (
	"context"
	"encoding/json"
	"time"

	"github.com/messenger/messenger/transport"
)

var (
	stillRegistered = &statement{SQL: `SELECT voided < @gone FROM messenger_workers WHERE id = @worker FOR UPDATE`}

	// renewWorker also registers, and revives a worker that was taken for dead.
	// The claims that it made until then stay void.
	renewWorker = &statement{SQL: `
		INSERT INTO messenger_workers AS w (id, host, pid, pool, version, supervisor, queues, weighted, elsewhere, stoppable,
		                                    voided, lease, started_at, renewed_at, memory, handled, detail)
		VALUES (@worker, @host, @pid, @pool, @version, @supervisor, @queues, @weighted, @elsewhere, @stoppable,
		        @token, @lease, now(), now(), @memory, @handled, @detail)
		ON CONFLICT (id) DO UPDATE SET
			renewed_at = excluded.renewed_at, memory = excluded.memory, handled = excluded.handled, detail = excluded.detail,
			voided = CASE WHEN w.voided = @gone THEN excluded.voided ELSE w.voided END`}

	// beat records since when anyone at all has been renewing without a gap.
	// After an outage every lease looks expired, and this tells the two apart.
	// It is shared, so that workers which live for less than a lease reap too.
	beat = &statement{SQL: `
		INSERT INTO messenger_heartbeat AS h (id, steady_since, beat_at) VALUES (1, now(), now())
		ON CONFLICT (id) DO UPDATE SET
			beat_at = excluded.beat_at,
			steady_since = CASE WHEN h.beat_at < after(now(), -@gap::float8) THEN excluded.beat_at ELSE h.steady_since END`}

	hasStatistics = &statement{SQLite: `SELECT true FROM sqlite_schema WHERE name = 'sqlite_stat1'`}
	// forgetStatistics undoes an application's ANALYZE or PRAGMA optimize. Having
	// seen the table nearly empty, SQLite would scan all of it in every statement.
	forgetStatistics = &statement{SQLite: `DELETE FROM sqlite_stat1 WHERE tbl = 'messenger_messages'; ANALYZE sqlite_schema`}
)

func (s *Store) renewEvery() time.Duration { return min(s.options.Lease/5, 2*time.Second) }

func (l *lease) renew(ctx context.Context) error {
	if err := l.store.Ready(ctx); err != nil {
		return err
	}
	select {
	case l.renewing <- struct{}{}:
		defer func() { <-l.renewing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !l.store.IsSQLite() { // give up on a dead connection in time to try another
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(l.store.options.Lease/4, 2*time.Second))
		defer cancel()
	}

	var registered, analysed bool
	a, started := l.renewal(), time.Now()
	err := l.db.Run(ctx, stillRegistered.With(a).Into(&registered), renewWorker.With(a), beat.With(a), hasStatistics.With(nil).Into(&analysed))
	if err != nil {
		return err
	}
	if analysed {
		_ = l.db.Run(ctx, forgetStatistics.With(nil)) // the next renewal tries again
	}
	if !registered && l.tenure.begun() {
		l.store.log.Warn("this worker was silent for too long, and its messages went to others; it carries on")
		l.tenure.end()
	}
	if l.store.IsSQLite() {
		// There is no network to be cut off by. While we wait for the write
		// lock so do all who could reap us, and that counts as an outage.
		l.tenure.extend(transport.MaxWait)
	} else {
		l.tenure.extend(l.store.options.Lease*7/10 - time.Since(started))
	}
	return nil
}

func (l *lease) renewal() args {
	w := l.worker
	var status transport.Status
	if w.Status != nil {
		status = w.Status()
	}
	queues, _ := json.Marshal(append([]string{}, w.Queues...)) // strings always encode
	elsewhere, _ := json.Marshal(append([]string{}, w.Elsewhere...))
	return args{
		"worker": w.ID, "host": w.Host, "pid": w.PID, "pool": w.Pool, "version": w.Version,
		"supervisor": w.Supervisor, "queues": string(queues), "weighted": w.Weighted, "elsewhere": string(elsewhere), "stoppable": w.Stoppable,
		"token": l.token.Load(), "gone": allTokens, "lease": l.store.options.Lease, "gap": l.store.renewEvery() * 5 / 2,
		"memory": status.Memory, "handled": status.Handled, "detail": transport.CleanText(status.Detail, 1<<20),
	}
}
