package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/ops"
)

// largeFile is the size past which reading a file twice is worth avoiding.
const largeFile = 1 << 20

// dispatchFile checks the whole file first, so that a bad line costs no
// transaction. A large one is read only once, if a rollback can undo it all.
func (e *env) dispatchFile(ctx context.Context, a *app.App, path string) error {
	source, err := e.openRereadable(path)
	if err != nil {
		return fmt.Errorf("cannot read the messages: %w; check --file", err)
	}
	defer func() { _ = source.Close() }()
	if info, err := source.Stat(); err == nil && info.Size() > largeFile && !usesOtherStores(a) {
		return e.sendFile(ctx, a, source)
	}
	count, err := ops.CheckDispatchFile(ctx, a.Bus, source)
	switch {
	case err != nil:
		return fmt.Errorf("nothing was dispatched: %w", err)
	case count == 0:
		e.notef("the file holds no messages")
		return nil
	}
	return e.sendFile(ctx, a, source)
}

func usesOtherStores(a *app.App) bool {
	return slices.ContainsFunc(a.Bus.Transports(), func(t *messenger.Transport) bool { return t.Store != nil && t.Store != a.Store })
}

// sendFile holds the ids back on disk until they are committed.
func (e *env) sendFile(ctx context.Context, a *app.App, source io.ReaderAt) error {
	spool, err := newSpool()
	if err != nil {
		return err
	}
	defer func() { _ = spool.Close() }()
	ids := bufio.NewWriter(spool)
	receipts := dispatchReceipts{ids: ids}
	if err := ops.DispatchFile(ctx, a.Bus, a.Store, source, receipts.add); err != nil {
		return err
	}

	e.notef("dispatched: %d", receipts.stored)
	if receipts.duplicates > 0 {
		e.notef("dropped as duplicates of a unique key: %d", receipts.duplicates)
	}
	e.noteUnconsumed(ctx, a, receipts.transports)
	if err = ids.Flush(); err == nil {
		_, err = io.Copy(e.stdout, io.NewSectionReader(spool, 0, math.MaxInt64))
	}
	if err != nil { // not a failure, which would invite sending them again
		e.notef("cannot print the ids: %v", err)
	}
	return nil
}

// openRereadable copies stdin or a pipe to disk, as it is read twice.
func (e *env) openRereadable(path string) (*os.File, error) {
	if path == "-" {
		return spooled(e.stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		return file, nil
	}
	defer func() { _ = file.Close() }()
	if err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder", path)
	}
	return spooled(file)
}

func spooled(r io.Reader) (*os.File, error) {
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(spool, r); err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return spool, nil
}

// newSpool returns a file with no name, which is gone however the process ends.
func newSpool() (*os.File, error) {
	file, err := os.CreateTemp("", "worker-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder that can be written to", err)
	}
	return file, os.Remove(file.Name())
}
