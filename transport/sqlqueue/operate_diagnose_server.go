package sqlqueue

import (
	"context"
	"os"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// The statements in this file need no privilege, and read no query's text.

// A Server is how the database is set up. SQLite has only WAL and Newer.
type Server struct {
	Pooled   bool     // a pooler such as PgBouncer stands in between
	ReadOnly bool     // as a standby is
	Unsafe   []string // the settings that are off, and would lose commits in a power cut
	User     string
	Denied   []string // our tables that the user may not read and write
	Newer    bool     // a later release has migrated the tables

	// Connections is the most that the user could have, were there no others of ours.
	Connections int
	// Free is how many more it could open now.
	Free int

	WAL int64 // bytes in SQLite's log
}

var (
	// A limit applies to the server, the database or the role, and the tightest counts.
	readServer = &statement{Postgres: `
		WITH limits(most, datid, usesysid) AS (
			SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int, NULL::oid, NULL::oid
			UNION ALL
			SELECT datconnlimit, oid, NULL FROM pg_database WHERE datname = current_database() AND datconnlimit >= 0
			UNION ALL
			SELECT rolconnlimit, NULL, oid FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper
		)
		SELECT current_user::text, current_setting('transaction_read_only')::bool, min(most - taken + ours), min(most - taken)
		FROM limits AS l CROSS JOIN LATERAL (
			SELECT count(*) AS taken,
			       count(*) FILTER (WHERE datname = current_database() AND application_name = current_setting('application_name')) AS ours
			FROM pg_stat_activity AS a
			WHERE a.datid = coalesce(l.datid, a.datid) AND a.usesysid = coalesce(l.usesysid, a.usesysid)
		) AS used`}

	unsafeSettings = &statement{Postgres: `
		SELECT name FROM unnest(ARRAY['fsync', 'synchronous_commit']) AS name WHERE current_setting(name) = 'off'`}

	deniedTables = &statement{Postgres: `
		SELECT relname::text FROM pg_class
		WHERE relnamespace = to_regnamespace(@schema::text) AND relkind = 'r'
		  AND starts_with(relname::text, 'messenger_') AND relname <> '` + versionTable + `'
		  AND EXISTS (SELECT FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS needed WHERE NOT has_table_privilege(oid, needed))
		ORDER BY 1`}
)

// Server describes the database.
func (s *Store) Server(ctx context.Context) (Server, error) {
	var (
		server  Server
		version int
	)
	err := s.read(ctx,
		schemaVersion.With(nil).Into(&version),
		readServer.With(nil).Into(&server.User, &server.ReadOnly, &server.Connections, &server.Free),
		unsafeSettings.With(nil).Each(sqldb.Collect(&server.Unsafe)),
		deniedTables.With(args{"schema": s.db.Schema()}).Each(sqldb.Collect(&server.Denied)))
	server.Pooled, server.Newer = sqldb.Pooled(s.db), version > len(s.migrationFiles())
	if s.IsSQLite() {
		if wal, err := os.Stat(sqldb.File(s.db) + "-wal"); err == nil { // it exists only while the database is in use
			server.WAL = wal.Size()
		}
	}
	return server, err
}

// A HolderKind is a kind of thing that keeps PostgreSQL from cleaning up.
type HolderKind string

// The kinds of holder.
const (
	OpenTransaction     HolderKind = "transaction"
	PreparedTransaction HolderKind = "prepared"
	ReplicationSlot     HolderKind = "slot"
)

// A Holder keeps vacuum from removing the rows of handled messages, or keeps the WAL.
type Holder struct {
	Kind HolderKind
	Name string // a session's application, a prepared transaction's id, or a slot's name
	PID  int    // zero if no process has it
	User string

	// Age is zero if it is unknown: PostgreSQL hides that of another user's session.
	Age     time.Duration
	Horizon string // the oldest transaction that it needs
	Behind  int64  // how many have begun since that one
	WAL     int64  // the bytes that a slot keeps
}

// listHolders blames a transaction that has written, and not the young
// snapshots that are old only through it. Such a transaction counts in any database.
var listHolders = &statement{Postgres: `
	WITH sessions AS (
		SELECT pid, usename, application_name, datname, backend_xid,
		       coalesce(seconds(now()) - seconds(xact_start), 0) AS open_for,
		       CASE WHEN age(backend_xmin) > coalesce(age(backend_xid), -1) AND NOT (
		                coalesce(xact_start > after(now(), -60), true) AND backend_xmin::text IN (
		                    SELECT backend_xid::text FROM pg_stat_activity WHERE backend_xid IS NOT NULL
		                    UNION ALL SELECT transaction::text FROM pg_prepared_xacts))
		            THEN backend_xmin ELSE backend_xid END AS horizon
		FROM pg_stat_activity
		WHERE pid <> pg_backend_pid() AND usename IS NOT NULL AND backend_type IS DISTINCT FROM 'parallel worker'
	)
	SELECT 'transaction', coalesce(application_name, ''), pid, usename::text, open_for, horizon::text, age(horizon), 0::bigint
	FROM sessions WHERE horizon IS NOT NULL AND (backend_xid IS NOT NULL OR coalesce(datname = current_database(), true))
	UNION ALL
	SELECT 'prepared', gid, 0, coalesce(owner::text, ''), seconds(now()) - seconds(prepared), transaction::text, age(transaction), 0
	FROM pg_prepared_xacts
	UNION ALL
	SELECT 'slot', slot_name::text, coalesce(active_pid, 0), '', 0, coalesce(xmin::text, ''), coalesce(age(xmin), 0),
	       CASE WHEN pg_is_in_recovery() THEN 0 ELSE coalesce(pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn), 0)::bigint END
	FROM pg_replication_slots
	ORDER BY 7 DESC, 5 DESC`}

// Holders lists them all, however young, those furthest behind first. SQLite has none.
func (s *Store) Holders(ctx context.Context) (holders []Holder, err error) {
	err = s.read(ctx, listHolders.With(nil).Each(func(row sqldb.Row) error {
		var (
			h   Holder
			age float64
		)
		err := row.Scan(&h.Kind, &h.Name, &h.PID, &h.User, &age, &h.Horizon, &h.Behind, &h.WAL)
		h.Age = max(sqldb.Duration(age), 0)
		holders = append(holders, h)
		return err
	}))
	return holders, err
}

// HearsWakeUps sends wake-ups on a channel that no worker listens to, and
// reports whether one arrived before ctx ended.
func (s *Store) HearsWakeUps(ctx context.Context) (heard bool) {
	const probe = channel + " probe"
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listening := false
	s.db.Listen(ctx, probe, func(payload string) {
		// The first call says only that listening has begun, and SQLite has no payloads.
		if payload != "" || listening && s.IsSQLite() {
			heard = true
			stop()
			return
		}
		listening = true
		_ = s.db.Notify(ctx, probe, []string{probe}) // one that cannot be sent is not heard either
	})
	return heard
}
