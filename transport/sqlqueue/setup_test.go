package sqlqueue_test

import (
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// eachBareRig is [eachRig] before the store has been used.
func eachBareRig(t *testing.T, options sqlqueue.Options, test func(r *rig)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		test(&rig{T: t, dsn: dsn, options: options, store: open(t, dsn, options), db: applicationDB(t, dsn)})
	})
}

// wantSetupError checks that senders are told, and that a worker stops.
func (r *rig) wantSetupError(words ...string) {
	r.Helper()
	_, sendErr := r.store.Send(r.Context(), []transport.Message{note("m")})
	for _, err := range []error{sendErr, r.frozen().Keep(r.Context(), func(transport.Notice) {})} {
		r.wantError(err, words...)
		if _, ok := errors.AsType[*transport.SetupError](err); !ok {
			r.Errorf("%v is no SetupError", err)
		}
	}
}

func (r *rig) tableNames() []string {
	if r.store.IsSQLite() {
		return r.texts(`SELECT name FROM sqlite_schema WHERE type = 'table'`)
	}
	return r.texts(`SELECT tablename FROM pg_tables WHERE schemaname = 'public'`)
}

// Fault 35: eight processes start on a database with the application's own goose
// table. One migrates, the others wait, and a later start writes nothing.
func TestOneOfManyProcessesMigrates(t *testing.T) {
	eachBareRig(t, sqlqueue.Options{}, func(r *rig) {
		r.exec(`CREATE TABLE goose_db_version (version_id bigint)`)
		r.exec(`INSERT INTO goose_db_version VALUES (20240101)`)
		var migrators atomic.Int64
		together(8, func(i int) {
			time.Sleep(time.Duration(i*i) * time.Millisecond)
			if applied, err := r.elsewhere().store.Migrate(r.Context()); r.ok(err) && applied > 0 {
				migrators.Add(1)
			}
		})
		if theirs := r.texts(`SELECT version_id FROM goose_db_version`); migrators.Load() != 1 || !slices.Equal(theirs, []string{"20240101"}) {
			r.Errorf("%d migrated, and the application's versions are %q", migrators.Load(), theirs)
		}

		if r.store.IsSQLite() {
			defer r.blockInserts()()
		} else {
			r = r.through(r.dsn + "&default_transaction_read_only=on")
		}
		r.must(r.store.Ready(r.Context()))
	})
}

func TestForeignTableIsLeftAlone(t *testing.T) {
	eachBareRig(t, sqlqueue.Options{}, func(r *rig) {
		r.exec(`CREATE TABLE messenger_messages (id bigint, body text, headers text, queue_name text)`)
		r.wantSetupError("did not create", "doctrine://")
		_, err := r.store.Migrate(r.Context())
		r.wantError(err, "did not create")
		if tables := r.tableNames(); len(tables) != 1 {
			r.Errorf("the tables are %q", tables)
		}
	})
}

func TestDroppedTableIsReported(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		r.exec(`DROP TABLE messenger_messages`)
		r.elsewhere().wantSetupError("has lost its table")
	})
}

func TestManualSetupWaitsForMigrate(t *testing.T) {
	eachBareRig(t, sqlqueue.Options{ManualSetup: true}, func(r *rig) {
		r.wantSetupError("worker migrate")
		if tables := r.tableNames(); len(tables) > 0 {
			r.Errorf("it made the tables %q", tables)
		}
		_, err := r.elsewhere().store.Migrate(r.Context())
		r.must(err)
		r.send(note("m"))
	})
}

func TestUserWhoMayNotCreateTablesIsToldWhatToDo(t *testing.T) {
	t.Parallel()
	dsn := testenv.Database(t)
	r := &rig{T: t, db: applicationDB(t, dsn)}
	r.exec(`CREATE ROLE guest LOGIN PASSWORD 'guest'`)
	defer r.exec(`DROP ROLE guest`)
	r.exec(`REVOKE CREATE ON SCHEMA public FROM PUBLIC`)
	address, err := url.Parse(dsn)
	r.must(err)
	address.User = url.UserPassword("guest", "guest")
	for _, schema := range []string{"", "jobs"} {
		err := open(t, address.String(), sqlqueue.Options{Schema: schema}).Ready(t.Context())
		r.wantError(err, "cannot set up the tables: PostgreSQL at", "permission denied", "grant that")
	}
}

func TestSilentHostIsPassedOverForTheNext(t *testing.T) {
	t.Parallel()
	dsn := testenv.Database(t)
	silent := testenv.NewProxy(t, dsn)
	silent.Stall()
	both := strings.Replace(dsn, "@", "@"+silent.Addr()+",", 1)
	if err := open(t, both, sqlqueue.Options{}).Ready(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestMustExistCreatesNothing(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	path := filepath.Join(folder, "var", "typo.db")
	r := &rig{T: t, store: open(t, "sqlite://"+path, sqlqueue.Options{MustExist: true})}
	r.wantSetupError("no SQLite database", path)
	if entries, err := os.ReadDir(folder); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func TestPathThatIsNoDatabaseIsNamed(t *testing.T) {
	t.Parallel()
	r, folder := &rig{T: t}, t.TempDir()
	notes := filepath.Join(folder, "notes.txt")
	r.must(os.WriteFile(notes, []byte("These are somebody's notes, and no database."), 0o600))
	for path, want := range map[string]string{folder: "folder", notes: "not a database", notes + "/x.db": "check the path"} {
		r.store = open(t, "sqlite://"+path, sqlqueue.Options{})
		r.wantSetupError(path, want)
	}
}

func TestSQLiteFilesBelongToTheirFolder(t *testing.T) {
	t.Parallel()
	for folderMode, want := range map[fs.FileMode]fs.FileMode{0o755: 0o600, 0o770: 0o660, 0o777: 0o600} {
		r, folder, owner := &rig{T: t}, t.TempDir(), os.Geteuid()
		r.must(os.Chmod(folder, folderMode))
		if owner == 0 { // as under sudo, in a service's folder
			owner = 4242
			r.must(os.Chown(folder, owner, owner))
		}
		path := filepath.Join(folder, "odd name?#%41.db")
		r.store = open(t, "sqlite://"+path, sqlqueue.Options{})
		r.send(note("m"))

		for _, suffix := range []string{"", "-wal", "-shm", "-lock"} {
			info, err := os.Stat(path + suffix)
			r.must(err)
			if uid := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode() != want || uid != owner {
				t.Errorf("in a folder of mode %v, %s has mode %v and owner %d", folderMode, info.Name(), info.Mode(), uid)
			}
		}
	}
}

func TestStoreOnAPoolWorksWhileThePoolIsUsedUp(t *testing.T) {
	r := postgresRig(t, sqlqueue.Options{})
	pool, err := pgxpool.New(t.Context(), r.dsn+"&pool_max_conns=1")
	r.must(err)
	defer pool.Close()
	conn, err := pool.Acquire(t.Context())
	r.must(err)
	defer conn.Release()

	r.store = sqlqueue.OnPool(pool, sqlqueue.Options{})
	r.wantRoundTripAndClose()
	var seqscan string
	if r.must(conn.QueryRow(t.Context(), "SHOW enable_seqscan").Scan(&seqscan)); seqscan != "on" {
		t.Error("the application's connection has our planner settings")
	}
}

func (r *rig) wantRoundTripAndClose() {
	r.send(note("m"))
	h := r.live()
	h.finish(h.one("m"))
	h.leave()
	r.must(r.store.Close())
}

func TestStoreOnADBLeavesItOpen(t *testing.T) {
	eachBareRig(t, sqlqueue.Options{}, func(r *rig) {
		store, err := sqlqueue.OnDB(r.Context(), r.db, r.options)
		r.must(err)
		r.store = store
		r.wantRoundTripAndClose()
		r.wantRows(0, "true")
	})
}

func TestStoreOnAnInMemoryDBIsRefused(t *testing.T) {
	t.Parallel()
	r := &rig{T: t}
	db, err := sql.Open("sqlite3", ":memory:")
	r.must(err)
	defer db.Close()
	_, err = sqlqueue.OnDB(t.Context(), db, sqlqueue.Options{})
	r.wantError(err, "in memory")
}
