package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/messenger/messenger/transport"
)

// ensureFile creates the database and the file beside it, if they are missing.
func (s *sqlite) ensureFile() error {
	if s.exists.Load() {
		return nil
	}
	if err := s.create(); err != nil {
		return &transport.SetupError{Err: &explained{err.Error(), err}}
	}
	s.exists.Store(true)
	return nil
}

func (s *sqlite) create() error {
	defer lockFolder(context.Background(), s.path)()
	info, err := os.Stat(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		if s.foreign {
			return fmt.Errorf("there is no SQLite database at %s: check the path, or have its application create it", s.path)
		}
		if s.mustExist {
			return fmt.Errorf("there is no SQLite database at %s: check the path, or run `worker migrate` to create it", s.path)
		}
		info, err = s.createDatabase()
	}
	if err == nil && info.IsDir() {
		err = errors.New("it is a folder")
	}
	if err != nil {
		return fmt.Errorf("cannot open %s: %w; check the path and its permissions", s, err)
	}
	if !s.foreign {
		// A reader that may not create it does without: it costs only wake-ups.
		_ = createLike(s.sidePath(), info.Mode().Perm(), info)
	}
	return nil
}

// lockFolder keeps processes from each other's half-made files. We and SQLite
// both create a file first and then widen its mode and change its owner; another
// user who opens it in between is refused, or gets it read-only for good.
//
// It is only a courtesy, so a missing folder or a frozen holder stops nobody.
func lockFolder(ctx context.Context, database string) (unlock func()) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	lock := flock.New(filepath.Dir(database), flock.SetFlag(os.O_RDONLY))
	_, _ = lock.TryLockContext(ctx, time.Millisecond)
	return func() { _ = lock.Close() }
}

// A lockingConnector connects under [lockFolder], as the first connection creates the WAL's files.
type lockingConnector struct {
	driver.Connector
	path string
}

func (c lockingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	defer lockFolder(ctx, c.path)()
	return c.Connector.Connect(ctx)
}

// createDatabase closes the file to other users, except for a group that its
// folder is set up to be shared with.
func (s *sqlite) createDatabase() (fs.FileInfo, error) {
	folder, err := makeFolder(filepath.Dir(s.path))
	if err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o600)
	if folder.Mode().Perm()&0o022 == 0o020 {
		mode = 0o660
	}
	if err := createLike(s.path, mode, folder); err == nil {
		s.log.Info("created a SQLite database", "path", s.path)
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Stat(s.path)
}

func makeFolder(path string) (fs.FileInfo, error) {
	if info, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return info, err
	}
	parent, err := makeFolder(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	if err = os.Mkdir(path, 0o750); err == nil {
		err = giveAway(path, parent)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Stat(path)
}

// createLike never opens a file that exists: closing it would drop the locks
// that SQLite holds on it elsewhere in this process.
func createLike(path string, mode fs.FileMode, owner fs.FileInfo) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Chmod(path, mode), giveAway(path, owner))
}

// giveAway hands what root has made to the owner of its surroundings, so that a
// command run with sudo does not lock a service out.
func giveAway(path string, owner fs.FileInfo) error {
	stat, ok := owner.Sys().(*syscall.Stat_t)
	if !ok || os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, int(stat.Uid), int(stat.Gid))
}

// sidePath is an empty file beside the database. Set-up locks it, and wake-ups touch it.
func (s *sqliteFile) sidePath() string { return s.path + "-lock" }

func sqlitePath(ctx context.Context, conn sqlConn) (path string, err error) {
	err = conn.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&path)
	if err == nil && path == "" {
		err = errors.New("it is in memory")
	}
	return path, err
}

// CheckSameFile refuses a transaction on any SQLite file but db's.
func CheckSameFile(ctx context.Context, db DB, tx *sql.Tx) error {
	path, err := sqlitePath(ctx, tx)
	if err != nil {
		return fmt.Errorf("the transaction is not on %s: %w", db, err)
	}
	ours, _ := os.Stat(db.(*sqlite).path)
	theirs, _ := os.Stat(path)
	if !os.SameFile(ours, theirs) {
		return fmt.Errorf("the transaction is on %s, not on %s", path, db)
	}
	return nil
}
