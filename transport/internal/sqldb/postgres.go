package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/messenger/messenger/internal/clock"
)

// planning pins the plans that a queue needs. Its table's statistics are always
// stale, and may have been taken while it was empty, so the planner is left
// nothing but nested loops over index scans.
const planning = `
	SELECT set_config(name, setting, @local) FROM (VALUES
		('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('enable_sort', 'off'),
		('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'),
		('jit', 'off'), ('plan_cache_mode', 'force_generic_plan'),
		('default_transaction_isolation', 'read committed')
	) AS settings(name, setting)`

var (
	pinPlans = &Statement{Postgres: planning}
	begin    = &Statement{Postgres: `BEGIN ISOLATION LEVEL READ COMMITTED`}
	commit   = &Statement{Postgres: `COMMIT`}
)

type postgres struct {
	*server
	timeout time.Duration // of a call whose context has none
	pool    func() (*pgxpool.Pool, error)
}

// server is what a database's general and reserved connections share.
type server struct {
	config   *pgxpool.Config
	schema   string
	log      *slog.Logger
	reserved *postgres

	// pooled says that a pooler such as PgBouncer stands in between, so that a
	// connection keeps no prepared statements, settings or subscriptions.
	pooled atomic.Bool

	mu     sync.Mutex
	pools  []*pgxpool.Pool
	closed bool
}

// LikePool returns new connections to the database that pool is connected to.
func LikePool(pool *pgxpool.Pool, options Options) DB { return newPostgres(pool.Config(), options) }

func newPostgres(config *pgxpool.Config, options Options) *postgres {
	s := &server{
		config: config,
		schema: pgx.Identifier{cmp.Or(options.Schema, "public")}.Sanitize(),
		log:    cmp.Or(options.Log, slog.Default()),
	}
	s.reserved = s.withConnections(4, 10*time.Second) // to claim, settle, renew and read orders
	return s.withConnections(4, 30*time.Second)
}

func (s *server) withConnections(most int32, timeout time.Duration) *postgres {
	return &postgres{server: s, timeout: timeout, pool: sync.OnceValues(func() (*pgxpool.Pool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed {
			return nil, errClosed
		}
		pool, err := pgxpool.NewWithConfig(context.Background(), s.poolConfig(most))
		if err == nil {
			s.pools = append(s.pools, pool)
		}
		return pool, err
	})}
}

func (p *postgres) Run(ctx context.Context, steps ...Step) error {
	ctx, cancel := p.bound(ctx, len(steps))
	defer cancel()
	conn, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer release(conn)
	return p.explain(pgxRunner{targetOf(p), conn}.Run(ctx, p.frame(steps)...))
}

func (p *postgres) Read(ctx context.Context, steps ...Step) error { return p.Run(ctx, steps...) }

// frame makes a transaction of the steps, and another of those after [Commit].
func (p *postgres) frame(steps []Step) []Step {
	steps, after := atCommit(steps)
	if len(after) == 0 && !p.pooled.Load() {
		return steps // one round trip is one transaction by itself
	}
	return slices.Concat([]Step{begin.With(nil)}, p.prelude(steps), steps, []Step{commit.With(nil)}, p.prelude(after), after)
}

// prelude gives steps the settings that a direct connection has from its start.
func (p *postgres) prelude(steps []Step) []Step {
	if len(steps) == 0 || !p.pooled.Load() {
		return nil
	}
	return []Step{pinPlans.With(Args{"local": true})}
}

func (p *postgres) Transact(ctx context.Context, work func(Runner) error) error {
	conn, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer release(conn)
	tx := runnerFunc(func(ctx context.Context, steps ...Step) error {
		ctx, cancel := p.bound(ctx, len(steps))
		defer cancel()
		return p.explain(pgxRunner{targetOf(p), conn}.Run(ctx, steps...))
	})
	opening := []Step{begin.With(nil)}
	if err := tx.Run(ctx, append(opening, p.prelude(opening)...)...); err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return err
	}
	return tx.Run(ctx, commit.With(nil))
}

type runnerFunc func(ctx context.Context, steps ...Step) error

func (f runnerFunc) Run(ctx context.Context, steps ...Step) error { return f(ctx, steps...) }

// bound gives a call a deadline, which grows with the work.
func (p *postgres) bound(ctx context.Context, steps int) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, p.timeout+time.Duration(steps)*250*time.Millisecond)
}

var (
	// The lock is only tried: waiters that each held a server connection could
	// use up a pooler's, and leave none for the holder's work.
	trySetupLock = &Statement{Postgres: `SELECT pg_try_advisory_xact_lock(hashtext('messenger setup'), hashtext(@schema))`}
	schemaExists = &Statement{Postgres: `SELECT to_regnamespace(@schema) IS NOT NULL`}
)

func (p *postgres) Exclusively(ctx context.Context, work func(*sql.DB) error) error {
	for {
		var locked, exists bool
		err := p.Transact(ctx, func(tx Runner) error {
			args := Args{"schema": p.schema}
			err := tx.Run(ctx, trySetupLock.With(args).Into(&locked), schemaExists.With(args).Into(&exists))
			if err != nil || !locked {
				return err
			}
			pool, _ := p.pool() // Transact has opened it
			db := stdlib.OpenDBFromPool(pool)
			defer db.Close()
			if !exists { // asked first, as even IF NOT EXISTS needs the right to create one
				if _, err := db.ExecContext(ctx, "CREATE SCHEMA IF NOT EXISTS "+p.schema); err != nil {
					return err
				}
			}
			return work(db)
		})
		if _, refused := errors.AsType[*pgconn.PgError](err); refused {
			return p.explain(err) // without the wrappings of work's libraries
		}
		if err != nil || locked {
			return err
		}
		if !clock.Sleep(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (p *postgres) Reserved() DB     { return p.reserved }
func (p *postgres) Dialect() Dialect { return Postgres }
func (p *postgres) Schema() string   { return p.schema }

func (p *postgres) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, pool := range p.pools {
		pool.Close()
	}
	return nil
}
