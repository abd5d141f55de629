package testenv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
)

const loopback = "127.0.0.1"

var errNotInstalled = errors.New("is not installed")

// findProgram returns the first of paths that can be run, or else looks on PATH.
func findProgram(name, debianPackage string, paths ...string) (string, error) {
	for _, candidate := range append(paths, name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w: put it on PATH, or on Debian or Ubuntu run `apt-get install %s`",
		name, errNotInstalled, debianPackage)
}

// A sandbox is a temporary directory and the user that a server runs as.
type sandbox struct {
	dir     string
	owner   *syscall.Credential // nil means the caller
	sweeper *watchdog
}

func newSandbox(name string) (*sandbox, error) {
	owner, err := unprivilegedUser()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "messenger-"+name+"-")
	if err != nil {
		return nil, err
	}
	// The pause lets the orphaned server stop writing first.
	sweeper, err := startWatchdog(`sleep 2; rm -rf -- "$1"`, dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	s := &sandbox{dir: dir, owner: owner, sweeper: sweeper}
	if owner != nil {
		if err := os.Chown(dir, int(owner.Uid), int(owner.Gid)); err != nil {
			return nil, errors.Join(err, s.remove())
		}
	}
	return s, nil
}

// unprivilegedUser exists because PostgreSQL and PgBouncer refuse to run as root.
func unprivilegedUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sandbox) write(name, content string) error {
	if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil || s.owner == nil {
		return err
	}
	return os.Chown(s.path(name), int(s.owner.Uid), int(s.owner.Gid))
}

// command leaves out the caller's environment, where a PGPORT or a
// RABBITMQ_NODENAME could point at a server that is not ours.
func (s *sandbox) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Setpgid: true}
	return cmd
}

func (s *sandbox) run(program string, args ...string) error {
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

func (s *sandbox) remove() error {
	defer s.sweeper.dismiss()
	return os.RemoveAll(s.dir)
}

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one while its server is stopped.
const firstPort, portCount = 10000, 22000

var (
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
)

func freePort() (port string, err error) {
	for range 100 {
		port = strconv.FormatInt(firstPort+(portOffset+portsTried.Add(1))%portCount, 10)
		var listener net.Listener
		if listener, err = net.Listen("tcp", address(port)); err == nil {
			return port, listener.Close()
		}
	}
	return "", fmt.Errorf("no free port: %w", err)
}

func address(port string) string { return net.JoinHostPort(loopback, port) }
