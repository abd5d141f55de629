package deploy_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

func TestSystemdHearsOfStartReloadAndStop(t *testing.T) {
	rig.Each(t, withPool("processes: 2"), func(t *testing.T, s *rig.Site) {
		systemd := listenAsSystemd(t, s)
		supervisor := s.Start("supervise")
		systemd.await("READY=1", "STATUS=main: 2/2 running", "WATCHDOG=1", "WATCHDOG=1")
		old := supervisor.Workers()

		s.Configure(withPool("processes: 3") + "grace: 100s")
		supervisor.Signal(syscall.SIGHUP)
		systemd.await("RELOADING=1", "READY=1", "STATUS=main: 3/3 running")
		awaitGone(s, old...)

		var fleet ops.Fleet
		if s.JSON(&fleet, "workers"); len(fleet.Supervisors) != 1 || fleet.Supervisors[0].Memory == 0 {
			t.Errorf("the supervisors are %+v", fleet.Supervisors)
		}
		supervisor.Stop()
		systemd.await("STOPPING=1\nEXTEND_TIMEOUT_USEC=125000000$")
	})
}

func TestHandlersCannotSpeakForTheService(t *testing.T) {
	s := onSQLite(t, withPool("")+`handlers: {env: {exec: [sh, -c, "env >seen"]}}`)
	listenAsSystemd(t, s)
	s.Dispatch(raw("env"))
	s.Start("supervise")
	s.Drain()
	seen, err := os.ReadFile(s.Path("seen"))
	check(t, err)
	if leaked := regexp.MustCompile(`(?m)^(NOTIFY_SOCKET|WATCHDOG_|MESSENGER_SUPERVISED).*`).Find(seen); leaked != nil {
		t.Errorf("a handler sees %s", leaked)
	}
}

func TestJournaldLearnsEachLinesLevel(t *testing.T) {
	s := onSQLite(t, withPool("")+"retry_strategy: {max_retries: 1, delay: 10ms}")
	s.Dispatch(rig.Job{Name: "a", Crash: rig.Panic})
	s.Dispatch(rig.Job{Name: "b", Fail: 1})
	s.Program = "sh" // as systemd does, it names the device and inode of stderr
	supervisor := s.Start("-c", `JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$0" supervise -v`, rig.Program(rig.App))
	s.Drain()
	supervisor.Stop()

	wantText(t, supervisor.Log(), "<6>supervisor started", "<7>worker started", "<4>failed", "<3>dead letter", "<3>    goroutine")
	prefixed := regexp.MustCompile(`^<[3467]>\D`) // and without a time, which journald adds
	for line := range strings.Lines(supervisor.Log()) {
		if !prefixed.MatchString(line) {
			t.Errorf("journald would misread %q", line)
		}
	}
}

// A notifySocket takes what a service tells systemd.
type notifySocket struct {
	t      *testing.T
	mu     sync.Mutex
	unread []string
}

// listenAsSystemd gives the site's next processes a socket and a watchdog.
func listenAsSystemd(t *testing.T, s *rig.Site) *notifySocket {
	dir, err := os.MkdirTemp("", "notify") // the site's own path may be too long for a socket
	check(t, err)
	path := filepath.Join(dir, "socket")
	conn, err := net.ListenPacket("unixgram", path)
	check(t, err)
	s.Env = append(s.Env, "NOTIFY_SOCKET="+path, "WATCHDOG_USEC=1000000")

	n := &notifySocket{t: t}
	var reading sync.WaitGroup
	reading.Go(func() { n.read(conn) })
	t.Cleanup(func() {
		conn.Close()
		reading.Wait()
		os.RemoveAll(dir)
		if t.Failed() {
			t.Logf("systemd went on to hear %q", slices.Compact(n.unread))
		}
	})
	return n
}

func (n *notifySocket) read(conn net.PacketConn) {
	for datagram := make([]byte, 4096); ; {
		size, _, err := conn.ReadFrom(datagram)
		if err != nil {
			return
		}
		n.mu.Lock()
		n.unread = append(n.unread, string(datagram[:size]))
		n.mu.Unlock()
	}
}

// await waits for notifications that match each pattern, in this order and after those awaited before.
func (n *notifySocket) await(patterns ...string) {
	n.t.Helper()
	for _, pattern := range patterns {
		matches := regexp.MustCompile(pattern).MatchString
		testenv.Eventually(n.t, "systemd to hear "+pattern, func() bool {
			n.mu.Lock()
			defer n.mu.Unlock()
			i := slices.IndexFunc(n.unread, matches)
			n.unread = n.unread[i+1:]
			return i >= 0
		})
	}
}
