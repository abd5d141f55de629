package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

// watchQuiet is the lull after which a burst of changes counts as one.
const watchQuiet = 200 * time.Millisecond

type watcher struct {
	files  *fsnotify.Watcher
	roots  []string
	ignore func(path string) bool
	log    *slog.Logger
}

func newWatcher(paths []string, ignore func(string) bool, log *slog.Logger) (*watcher, error) {
	files, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("cannot watch files: %w", err)
	}
	w := &watcher{files: files, ignore: ignore, log: log}
	for _, path := range paths {
		if err := w.addRoot(path); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot watch %s (name a file or folder that exists): %w", path, err), files.Close())
		}
	}
	return w, nil
}

func (w *watcher) addRoot(path string) error {
	root, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	w.roots = append(w.roots, root)
	if !info.IsDir() {
		// Editors and compilers replace a file, which would end a watch on the file itself.
		return w.files.Add(filepath.Dir(root))
	}
	return w.addTree(root)
}

func (w *watcher) addTree(top string) error {
	// The slash makes the walk follow a top that is a symlink.
	return filepath.WalkDir(top+"/", func(path string, entry fs.DirEntry, err error) error {
		path = filepath.Clean(path)
		if err == nil && entry.IsDir() {
			if !w.covers(path) {
				return fs.SkipDir
			}
			err = w.files.Add(path)
		}
		if path != top && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
			return fs.SkipDir
		}
		return err
	})
}

// covers reports whether a change to path matters.
func (w *watcher) covers(path string) bool {
	if w.ignore != nil && w.ignore(path) {
		return false
	}
	return slices.ContainsFunc(w.roots, func(root string) bool {
		below, ok := strings.CutPrefix(path+"/", strings.TrimSuffix(root, "/")+"/")
		return ok && !strings.Contains("/"+below, "/.") && !strings.HasSuffix(below, "~/")
	})
}

func (w *watcher) run(ctx context.Context, changed func()) {
	defer func() { _ = w.files.Close() }() // only read from
	var lull <-chan time.Time
	var last string
	for {
		select {
		case event := <-w.files.Events:
			if w.follow(event) {
				last, lull = event.Name, time.After(watchQuiet)
			}
		case err := <-w.files.Errors:
			w.log.Warn("a change to a watched file may have been missed", "error", err)
		case <-lull:
			w.log.Info("file changed", "path", last)
			changed()
		case <-ctx.Done():
			return
		}
	}
}

// follow watches a new folder, and reports whether the event is a change that matters.
func (w *watcher) follow(event fsnotify.Event) bool {
	// On Linux a change of attributes is how touch shows. On macOS indexers cause them all day.
	if !w.covers(event.Name) || event.Op == fsnotify.Chmod && runtime.GOOS != "linux" {
		return false
	}
	if info, err := os.Lstat(event.Name); err == nil && info.IsDir() && event.Has(fsnotify.Create) {
		if err := w.addTree(event.Name); err != nil {
			w.log.Warn("cannot watch a new folder", "path", event.Name, "error", err)
		}
	}
	return true
}
