package sqlqueue

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pressly/goose/v3"

	"github.com/messenger/messenger/migrations"
	"github.com/messenger/messenger/transport"
)

// versionTable is our own, so that an application's goose table is left alone.
const versionTable = "messenger_migrations"

// tableNamed reads from the statement's snapshot. to_regclass does not, and could
// find a table whose columns the same statement cannot yet see.
const tableNamed = `FROM pg_class WHERE relnamespace = to_regnamespace(@schema::text) AND relname = `

var (
	inspectTables = &statement{
		Postgres: `
			SELECT current_database(), messages IS NOT NULL,
			       EXISTS (SELECT FROM pg_attribute WHERE attrelid = messages AND attname = 'lone_crashes'),
			       EXISTS (SELECT ` + tableNamed + `'messenger_migrations')
			FROM (SELECT (SELECT oid ` + tableNamed + `'messenger_messages') AS messages) AS found`,
		SQLite: `
			SELECT 'main', EXISTS (SELECT 1 FROM pragma_table_info('messenger_messages')),
			       EXISTS (SELECT 1 FROM pragma_table_info('messenger_messages') WHERE name = 'lone_crashes'),
			       EXISTS (SELECT 1 FROM pragma_table_info('messenger_migrations'))`,
	}
	schemaVersion = &statement{SQL: `SELECT coalesce(max(version_id), 0) FROM messenger_migrations`}
)

// tables is what the database holds of ours.
type tables struct {
	database string
	exist    bool
	version  int
}

// Ready connects and makes sure that the tables are current, as every first use does.
func (s *Store) Ready(ctx context.Context) error {
	if s.database.Load() != nil {
		return nil
	}
	_, err := s.setUp(ctx, false)
	return err
}

// Migrate brings the tables up to date, and returns how many migrations that took.
func (s *Store) Migrate(ctx context.Context) (applied int, err error) {
	return s.setUp(ctx, true)
}

// setUp ignores the options that hold it back if it was asked for.
func (s *Store) setUp(ctx context.Context, asked bool) (applied int, err error) {
	select {
	case s.setup <- struct{}{}:
		defer func() { <-s.setup }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if s.database.Load() != nil {
		return 0, nil
	}

	found, err := s.inspect(ctx, s.db.Read)
	switch {
	case err != nil:
		return 0, err
	case found.version > 0 && !found.exist:
		return 0, s.setupError("has lost its table messenger_messages: restore it, or drop the other messenger_* tables and types to start afresh")
	case found.version >= len(s.migrationFiles()): // a newer release's tables still serve this one during a deploy
	case found.version == 0 && s.options.MustExist && !asked:
		return 0, s.setupError("has none of our tables: check the address and `schema:`, or run `worker migrate` to create them")
	case s.options.ManualSetup && !asked:
		return 0, s.setupError("does not have the current tables: run `worker migrate`")
	default:
		if applied, err = s.migrate(ctx); err != nil {
			return 0, fmt.Errorf("cannot set up the tables: %w", err)
		}
	}
	s.database.Store(&found.database)
	return applied, nil
}

// inspect only reads, so that a current schema gets no DDL.
func (s *Store) inspect(ctx context.Context, read func(context.Context, ...step) error) (found tables, err error) {
	var ours, versioned bool
	look := inspectTables.With(args{"schema": s.db.Schema()}).Into(&found.database, &found.exist, &ours, &versioned)
	err = read(ctx, look)
	switch {
	case err != nil:
	case found.exist && !ours:
		err = s.setupError("has a table messenger_messages that we did not create, and will not alter: " +
			"give ours another `schema:` or database, and reach Symfony's through a doctrine:// transport")
	case versioned: // and look again, as another process may just have migrated
		err = read(ctx, schemaVersion.With(nil).Into(&found.version), look)
	}
	return found, err
}

func (s *Store) setupError(problem string) error {
	return &transport.SetupError{Err: fmt.Errorf("%s %s", s, problem)}
}

func (s *Store) migrate(ctx context.Context) (applied int, err error) {
	dialect, table := goose.DialectSQLite3, versionTable
	if !s.IsSQLite() {
		dialect, table = goose.DialectPostgres, s.db.Schema()+"."+versionTable
	}
	var all []*goose.Migration
	for i, file := range s.migrationFiles() {
		up := func(ctx context.Context, tx *sql.Tx) error { return s.apply(ctx, tx, file) }
		all = append(all, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: up}, nil))
	}

	err = s.db.Exclusively(ctx, func(db *sql.DB) error {
		if found, err := s.inspect(ctx, s.db.Read); err != nil || found.version >= len(all) {
			return err // another process was first
		}
		provider, err := goose.NewProvider(dialect, db, nil,
			goose.WithTableName(table), goose.WithDisableGlobalRegistry(true), goose.WithGoMigrations(all...))
		if err != nil {
			return err
		}
		results, err := provider.Up(ctx)
		applied = len(results)
		return err
	})
	return applied, err
}

func (s *Store) migrationFiles() []string {
	pattern := "postgres/*.sql"
	if s.IsSQLite() {
		pattern = "sqlite/*.sql"
	}
	files, _ := fs.Glob(migrations.Files, pattern) // only a bad pattern fails
	slices.Sort(files)
	return files
}

func (s *Store) apply(ctx context.Context, tx *sql.Tx, file string) error {
	script, err := migrations.Files.ReadFile(file)
	if err != nil {
		return err
	}
	if !s.IsSQLite() {
		script = fmt.Appendf(nil, "SET LOCAL search_path TO %s;\n%s", s.db.Schema(), script)
	}
	_, err = tx.ExecContext(ctx, string(script))
	return err
}
