package testenv

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
)

// NewStandby is [Postgres.StartStandby] for a test.
func NewStandby(t testing.TB, primary *Postgres) *Postgres {
	t.Helper()
	standby, err := primary.StartStandby()
	return adopt(t, standby, err)
}

// StartStandby starts a synchronous standby of p. From then on p confirms a
// commit only once the standby has it, so p's writers wait while it is stopped.
func (p *Postgres) StartStandby() (*Postgres, error) {
	standby, err := startPostgres(p.options, "pg_basebackup", "--dbname="+p.DSN(), "--checkpoint=fast", "--write-recovery-conf")
	if err != nil {
		return nil, err
	}
	if err := p.session(makeStandbySynchronous); err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

func makeStandbySynchronous(ctx context.Context, primary *pgx.Conn) (err error) {
	for _, sql := range []string{"ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"} {
		if _, err := primary.Exec(ctx, sql); err != nil {
			return err
		}
	}
	var synchronous bool
	if !poll(func() bool {
		err = primary.QueryRow(ctx, "SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync'").Scan(&synchronous)
		return synchronous || err != nil
	}) {
		return errors.New("the standby never became synchronous")
	}
	return err
}

// Promote turns a standby into a primary, and waits until it takes writes.
func (p *Postgres) Promote() error {
	return p.session(func(ctx context.Context, conn *pgx.Conn) error {
		var promoted bool
		if err := conn.QueryRow(ctx, "SELECT pg_promote()").Scan(&promoted); err != nil || promoted {
			return err
		}
		return errors.New("the standby was not promoted in time")
	})
}
