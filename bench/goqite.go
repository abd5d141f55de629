package main

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"maragu.dev/goqite"
	"maragu.dev/goqite/jobs"
)

var goqiteContender = contender{name: "goqite", can: onSQLite | consuming, open: openGoqite}

const goqiteJob = "bench"

type goqiteQueue struct {
	db    *sql.DB
	queue *goqite.Queue
}

func openGoqite(ctx context.Context, dsn string) (queue, error) {
	db, err := openSQLite(dsn)
	if err != nil {
		return nil, err
	}
	q := goqiteQueue{db: db, queue: goqite.New(goqite.NewOpts{DB: db, Name: "bench", Timeout: time.Minute})}
	return q, q.createTable(ctx)
}

// createTable runs the schema file in goqite's module, which has no function for it.
func (q goqiteQueue) createTable(ctx context.Context) error {
	var exists bool
	err := q.db.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema WHERE name = 'goqite'").Scan(&exists)
	if err != nil || exists {
		return err
	}
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "maragu.dev/goqite").Output()
	if err != nil {
		return err
	}
	schema, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema_sqlite.sql"))
	if err != nil {
		return err
	}
	_, err = q.db.ExecContext(ctx, string(schema))
	return err
}

func (q goqiteQueue) dispatch(ctx context.Context, m message) error {
	return q.dispatchAll(ctx, []message{m})
}

func (q goqiteQueue) dispatchAll(ctx context.Context, batch []message) error {
	tx, err := q.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit, as it should
	for _, m := range batch {
		body, err := json.Marshal(m)
		if err != nil {
			return err
		}
		if _, err := jobs.CreateTx(ctx, tx, q.queue, goqiteJob, goqite.Message{Body: body}); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// consume sets a limit that is never reached, because goqite sleeps when it is.
func (q goqiteQueue) consume(ctx context.Context, concurrency int, handle func(message)) error {
	runner := jobs.NewRunner(jobs.NewRunnerOpts{Queue: q.queue, Limit: cmp.Or(concurrency, 2000)})
	runner.Register(goqiteJob, func(_ context.Context, body []byte) error {
		var m message
		if err := json.Unmarshal(body, &m); err != nil {
			return err
		}
		handle(m)
		return nil
	})
	runner.Start(ctx)
	return nil
}

func (q goqiteQueue) pending(ctx context.Context) (count int, err error) {
	err = q.db.QueryRowContext(ctx, "SELECT count(*) FROM goqite").Scan(&count)
	return count, err
}
