package doctrine

import (
	"context"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A table is a table_name. Symfony does not quote it, so its case counts for nothing.
type table struct{ schema, name string }

var tableName = regexp.MustCompile(`^(?:(\w+)\.)?(\w+)$`)

func parseTable(text string) (table, error) {
	parts := tableName.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return table{}, fmt.Errorf("the table_name %.80q is not a name or schema.name of letters, digits and underscores", text)
	}
	return table{parts[1], parts[2]}, nil
}

func (t table) quoted() string {
	if t.schema == "" {
		return `"` + t.name + `"`
	}
	return `"` + t.schema + `"."` + t.name + `"`
}

var (
	listColumns = &sqldb.Statement{
		Postgres: `SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(@quoted)`,
		SQLite:   `SELECT name FROM pragma_table_info(@name)`,
	}
	lockSetup = &sqldb.Statement{Postgres: `SELECT pg_advisory_xact_lock(hashtext('doctrine setup'), hashtext(@quoted))`}
	hasSchema = &sqldb.Statement{Postgres: `SELECT to_regnamespace(@schema) IS NOT NULL`}
)

// Migrate creates the table as Symfony would, if it is missing.
func (s *Store) Migrate(ctx context.Context) error { return s.setUp(ctx, true) }

func (s *Store) ready(ctx context.Context) error { return s.setUp(ctx, !s.options.ManualSetup) }

func (s *Store) setUp(ctx context.Context, mayCreate bool) error {
	if s.exists.Load() {
		return nil
	}
	var columns []string
	err := s.db.Read(ctx, s.listColumns(&columns))
	switch {
	case err != nil:
	case slices.Contains(columns, "key_mode"):
		err = &transport.SetupError{Err: fmt.Errorf("%s is the worker's own, not Symfony's: give the database a schema of its own, or the transport a table_name", s)}
	case len(columns) == 0 && mayCreate:
		err = s.db.Transact(ctx, func(tx sqldb.Runner) error { return s.create(ctx, tx) })
	case len(columns) == 0:
		err = &transport.SetupError{Err: fmt.Errorf("there is no %s, and auto_setup is off: run Symfony's migrations, or `worker messenger:setup-transports`", s)}
	}
	if err == nil {
		s.exists.Store(true)
	}
	return err
}

func (s *Store) listColumns(columns *[]string) sqldb.Step {
	return listColumns.With(sqldb.Args{"quoted": s.table.quoted(), "name": s.table.name}).Each(sqldb.Collect(columns))
}

func (s *Store) create(ctx context.Context, tx sqldb.Runner) error {
	var columns []string
	schemaExists := true
	steps := []sqldb.Step{lockSetup.With(sqldb.Args{"quoted": s.table.quoted()}), s.listColumns(&columns)}
	if s.table.schema != "" {
		steps = append(steps, hasSchema.With(sqldb.Args{"schema": s.table.schema}).Into(&schemaExists))
	}
	if err := tx.Run(ctx, steps...); err != nil || len(columns) > 0 {
		return err
	}
	definition := s.definition()
	if !schemaExists {
		definition = slices.Insert(definition, 0, &sqldb.Statement{Postgres: `CREATE SCHEMA "` + s.table.schema + `"`})
	}
	for _, statement := range definition {
		if err := tx.Run(ctx, statement.With(nil)); err != nil {
			return err
		}
	}
	return nil
}

// definition has the three indexes and the trigger, with which every version of
// Symfony works. Without the trigger, the older ones would not wake each other.
func (s *Store) definition() []*sqldb.Statement {
	const columns = `CREATE TABLE %[1]s (id %[2]s NOT NULL, body %[3]s NOT NULL, headers %[3]s NOT NULL, queue_name VARCHAR(190) NOT NULL,
		created_at %[4]s NOT NULL, available_at %[4]s NOT NULL, delivered_at %[4]s DEFAULT NULL)`
	name, function := s.table.quoted(), table{s.table.schema, "notify_" + s.table.name}.quoted()
	all := []*sqldb.Statement{{
		Postgres: fmt.Sprintf(columns, name, "BIGSERIAL PRIMARY KEY", "TEXT", "TIMESTAMP(0) WITHOUT TIME ZONE"),
		SQLite:   fmt.Sprintf(columns, name, "INTEGER PRIMARY KEY AUTOINCREMENT", "CLOB", "DATETIME"),
	}, {
		Postgres: fmt.Sprintf(`CREATE OR REPLACE FUNCTION %s() RETURNS TRIGGER LANGUAGE plpgsql AS
			'BEGIN PERFORM pg_notify(TG_ARGV[0], NEW.queue_name::text); RETURN NEW; END'`, function),
	}, {
		Postgres: fmt.Sprintf(`CREATE TRIGGER notify_trigger AFTER INSERT OR UPDATE ON %s FOR EACH ROW EXECUTE PROCEDURE %s('%s')`,
			name, function, s.options.Table),
	}}
	for _, column := range []string{"queue_name", "available_at", "delivered_at"} {
		index := fmt.Sprintf("IDX_%X%X", crc32.ChecksumIEEE([]byte(s.options.Table)), crc32.ChecksumIEEE([]byte(column)))
		all = append(all, &sqldb.Statement{SQL: fmt.Sprintf(`CREATE INDEX %s ON %s (%s)`, index, name, column)})
	}
	return all
}
