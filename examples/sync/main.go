// Sync keeps a third party's copy of each user up to date, with one stamp. Two
// syncs of a user never overlap, outdated ones are skipped, and the last always runs.
//
//	go run ./examples/sync
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/sqltx"
)

const editsEach = 50

var users = []string{"ada", "grace", "linus"}

// SyncUser sends one version of a user to the third party.
type SyncUser struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
}

func (SyncUser) MessageType() string { return "user.sync" }

// edit updates the row first. Its lock then puts the messages in the order of the versions.
func edit(ctx context.Context, db *sql.DB, bus *messenger.Bus, name string) error {
	return sqltx.RetrySQL(ctx, db, 3, sql.TxOptions{}, func(ctx context.Context, tx *sql.Tx) error {
		user := SyncUser{Name: name}
		err := tx.QueryRowContext(ctx, `
			INSERT INTO users (name, version) VALUES ($1, 1)
			ON CONFLICT (name) DO UPDATE SET version = users.version + 1 RETURNING version`, name).Scan(&user.Version)
		if err != nil {
			return err
		}
		_, err = bus.Dispatch(ctx, user, messenger.LatestOnly("user-"+name), sqltx.SQL(tx))
		return err
	})
}

// thirdParty is a slow API that notes the versions it gets.
type thirdParty struct {
	mu       sync.Mutex
	versions map[string][]int
}

func (p *thirdParty) sync(_ context.Context, user SyncUser) error {
	time.Sleep(30 * time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.versions[user.Name] = append(p.versions[user.Name], user.Version)
	return nil
}

func main() {
	dir, err := os.MkdirTemp("", "sync")
	if err != nil {
		log.Fatal(err)
	}
	synced, err := run(context.Background(), filepath.Join(dir, "app.db"))
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
	for _, name := range users {
		fmt.Printf("%s made %d edits; the third party got the versions %v\n", name, editsEach, synced[name])
	}
}

func run(ctx context.Context, file string) (synced map[string][]int, err error) {
	db, err := sql.Open("sqlite3", file+"?_journal_mode=WAL&_synchronous=FULL")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, `CREATE TABLE users (name TEXT PRIMARY KEY, version INTEGER NOT NULL)`); err != nil {
		return nil, err
	}
	a, err := app.New(ctx, &config.Config{
		Transports: []config.Transport{{Name: "async"}},
		Routes:     []config.Route{{Pattern: "user.sync", Transports: []string{"async"}}},
	}, app.WithDB(db), app.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	if _, err := a.Migrate(ctx); err != nil {
		return nil, err
	}
	party := &thirdParty{versions: map[string][]int{}}
	messenger.Handle(a.Bus, party.sync)

	editing, done := context.WithCancelCause(ctx)
	go func() { done(makeEdits(ctx, db, a.Bus)) }()
	if _, err := a.Consume(editing, nil, app.Concurrency(8)); err != nil {
		return nil, err
	}
	if err := context.Cause(editing); !errors.Is(err, context.Canceled) {
		return nil, err
	}
	_, err = a.Consume(ctx, nil, app.Concurrency(8), app.StopWhenEmpty())
	return party.versions, err
}

func makeEdits(ctx context.Context, db *sql.DB, bus *messenger.Bus) error {
	for range editsEach {
		for _, name := range users {
			if err := edit(ctx, db, bus, name); err != nil {
				return err
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}
