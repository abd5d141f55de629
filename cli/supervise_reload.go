package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/messenger/messenger/internal/proc"
)

// On a reload the supervisor runs the binary that is now installed with this
// flag. That checks the config as a start would, and writes its snapshot to a
// descriptor of its own, since the application's setup may print. Releases must
// agree on both.
const (
	snapshotFlag = "write-snapshot"
	snapshotFD   = 3
)

func (e *env) writeSnapshot(ctx context.Context, pools []string) error {
	syscall.CloseOnExec(snapshotFD)
	a, err := e.openChecked(ctx, pools)
	if err != nil {
		return err
	}
	snapshot, err := a.Config.Snapshot()
	if err == nil {
		_, err = os.NewFile(snapshotFD, "the supervisor's pipe").Write(snapshot)
	}
	return errors.Join(err, a.Close())
}

func askForSnapshot(ctx context.Context, binary, configPath string, pools []string) ([]byte, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = ours.Close() }()

	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, append([]string{"supervise", "--" + snapshotFlag, "--config", configPath}, pools...)...)
	cmd.Env = proc.WithoutSystemd(os.Environ())
	cmd.ExtraFiles, cmd.Stderr, cmd.WaitDelay = []*os.File{theirs}, &complaint, time.Second
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return nil, fmt.Errorf("cannot run the new binary: %w", err)
	}
	snapshot, readErr := io.ReadAll(ours)
	if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		said := strings.ReplaceAll(strings.TrimSpace(complaint.String()), "worker: ", "")
		return nil, fmt.Errorf("%.2000s", cmp.Or(said, "the new binary ended with "+err.Error()))
	}
	return snapshot, readErr
}
