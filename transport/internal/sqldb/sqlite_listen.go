package sqldb

import (
	"context"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"github.com/messenger/messenger/internal/clock"
)

// Notify touches the file beside the database. Watching the WAL would need no
// help from writers, but it changes before a commit can be read, and on every
// claim and settle too.
func (s *sqlite) Notify(context.Context, string, []string) error {
	// With no times given, the right to write is enough; os.Chtimes needs the owner.
	return unix.Utimes(s.sidePath(), nil)
}

func (s *sqlite) Listen(ctx context.Context, _ string, heard func(string)) {
	for {
		err := s.watch(ctx, heard)
		if !clock.Sleep(ctx, time.Second) {
			return
		}
		s.log.Debug("not listening for wake-ups; polling goes on", "error", err)
	}
}

func (s *sqlite) watch(ctx context.Context, heard func(string)) error {
	if err := s.ensureFile(); err != nil {
		return err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	if err := watcher.Add(s.sidePath()); err != nil {
		return err
	}
	for {
		heard("")
		select {
		case <-watcher.Events:
		case err := <-watcher.Errors:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}
