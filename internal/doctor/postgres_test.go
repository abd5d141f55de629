package doctor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/messenger/messenger/internal/doctor"
	"github.com/messenger/messenger/internal/testenv"
)

// withPlainUser starts a server, and also connects as a role that has only a worker's rights.
func withPlainUser(t *testing.T, settings ...string) (server *testenv.Postgres, admin, plain system) {
	server = testenv.NewPostgres(t, testenv.PostgresOptions{Settings: settings})
	admin = setUp(t, server.DSN())
	admin.execute(`CREATE ROLE plain LOGIN`, `GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO plain`)
	return server, admin, connect(t, strings.Replace(server.DSN(), "postgres@", "plain@", 1))
}

// Fault 33: doctor names the transaction that holds a snapshot open while work goes through.
func TestWhatHoldsBackVacuumIsNamedWithoutItsQuery(t *testing.T) {
	t.Parallel()
	server, admin, plain := withPlainUser(t, "max_prepared_transactions=1", "wal_level=replica", "max_wal_senders=2")
	report, err := pgx.Connect(t.Context(), server.DSN())
	must(t, err)
	defer report.Close(t.Context())
	_, err = report.Exec(t.Context(), `SET application_name = 'report'; COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 's3cret'`)
	must(t, err)
	admin.execute(`SELECT txid_current()`, `BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'it''s'`,
		`SELECT pg_create_physical_replication_slot('gone', true)`,
		`DO $$ BEGIN FOR i IN 1..200 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$`)

	for age, s := range map[string]system{"has been open for ": admin, "pg_read_all_stats": plain} {
		found := s.examine(doctor.Plan{})
		want(t, found, doctor.Advice, "old_transaction", fmt.Sprintf(`pid %d (user postgres, application "report")`, report.PgConn().PID()), age)
		want(t, found, doctor.Advice, "old_transaction", "ROLLBACK PREPARED 'it''s'")
		want(t, found, doctor.Advice, "replication_slot", "gone has no reader")
		if text := fmt.Sprint(found); strings.Contains(text, "s3cret") || strings.Count(text, "old_transaction") != 2 || found.Faults() > 0 {
			t.Errorf("got %+v", found)
		}
	}
}

func TestSettingsRightsAndOutagesOfAServer(t *testing.T) {
	t.Parallel()
	server, admin, plain := withPlainUser(t, "max_connections=40", "fsync=off", "synchronous_commit=off")
	found := plain.examine(doctor.Plan{Processes: 7})
	want(t, found, doctor.Advice, "durability", "fsync")
	want(t, found, doctor.Advice, "durability", "synchronous_commit")
	want(t, found, doctor.Advice, "connections", "7 processes")

	admin.execute(`ALTER ROLE plain CONNECTION LIMIT 10`, `REVOKE DELETE ON messenger_messages FROM plain`)
	found = plain.examine(doctor.Plan{Processes: 3})
	want(t, found, doctor.Fault, "connections", "room for 10")
	want(t, found, doctor.Fault, "schema", "plain may not read and write messenger_messages")

	must(t, server.Stop(testenv.Fast))
	want(t, connect(t, server.DSN()).examine(doctor.Plan{}), doctor.Fault, "connection", "cannot reach", "check that it is running")
}

func TestBehindPgBouncerMissingWakeUpsAreOnlyAdvice(t *testing.T) {
	t.Parallel()
	found := setUp(t, testenv.NewPgBouncer(t, testenv.Database(t)).DSN()).examine(doctor.Plan{Processes: 1000})
	if want(t, found, doctor.Advice, "wake_ups", "PgBouncer"); found.Faults() > 0 {
		t.Errorf("got %+v", found)
	}
}
