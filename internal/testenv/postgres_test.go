package testenv_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/messenger/messenger/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEachDatabaseIsEmptyAndItsOwn(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		if strings.HasSuffix(t.Name(), "/sqlite") {
			equal(t, strings.HasPrefix(dsn, "sqlite:///"), true)
			return
		}
		execute(t, dsn, "CREATE TABLE orders ()")
		equal(t, query(t, testenv.Database(t), "SELECT to_regclass('orders') IS NULL"), "t")
	})
}

func TestPostgresKeepsCommitsThroughEitherStop(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t, testenv.PostgresOptions{Durable: true, Settings: []string{"work_mem=5MB"}})
	equal(t, query(t, server.DSN(), "SHOW fsync"), "on")
	equal(t, query(t, server.DSN(), "SHOW work_mem"), "5MB")
	execute(t, server.DSN(), "CREATE TABLE orders (id int)")
	for _, mode := range []testenv.StopMode{testenv.Fast, testenv.Immediate} {
		execute(t, server.DSN(), "INSERT INTO orders VALUES (1)")
		must(t, server.Stop(mode))
		if _, err := pgx.Connect(t.Context(), server.DSN()); err == nil {
			t.Fatal("a stopped server took a connection")
		}
		must(t, server.Start())
	}
	equal(t, query(t, server.DSN(), "SELECT count(*) FROM orders"), "2")
}

func TestPromotedStandbyHasEveryCommit(t *testing.T) {
	t.Parallel()
	primary := testenv.NewPostgres(t, testenv.PostgresOptions{})
	standby := testenv.NewStandby(t, primary)
	proxy := testenv.NewProxy(t, primary.DSN())
	execute(t, proxy.DSN(), "CREATE TABLE orders AS SELECT 1 AS id")

	must(t, primary.Stop(testenv.Immediate))
	must(t, standby.Promote())
	proxy.Retarget(standby.Addr())

	execute(t, proxy.DSN(), "INSERT INTO orders VALUES (2)")
	equal(t, query(t, proxy.DSN(), "SELECT sum(id) FROM orders"), "3")
}

func TestPgBouncerSharesOneBackendBetweenClients(t *testing.T) {
	t.Parallel()
	dsn := testenv.NewPgBouncer(t, testenv.Database(t)).DSN()
	equal(t, query(t, dsn, "SELECT pg_backend_pid()"), query(t, dsn, "SELECT pg_backend_pid()"))
}

func connect(t *testing.T, dsn string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), dsn)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return conn
}

func execute(t *testing.T, dsn, sql string) {
	t.Helper()
	_, err := connect(t, dsn).Exec(t.Context(), sql)
	must(t, err)
}

func query(t *testing.T, dsn, sql string) string {
	t.Helper()
	results, err := connect(t, dsn).PgConn().Exec(t.Context(), sql).ReadAll()
	must(t, err)
	return string(results[0].Rows[0][0])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
