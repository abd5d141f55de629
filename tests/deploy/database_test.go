package deploy_test

import (
	"bufio"
	"crypto/rand"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

const healthy = "STATUS=main: 1/1 running$"

// Fault 9: the network swallows every request. Calls time out, the log and the status line say so, and work resumes.
func TestAStalledConnectionIsReportedAndOutlasted(t *testing.T) {
	direct, s, proxy := behindProxy(t)
	systemd := listenAsSystemd(t, s)
	supervisor := s.Start("supervise")
	direct.Dispatch(rig.Job{Name: "before"})
	direct.Drain()

	proxy.Stall()
	systemd.await("STATUS=main: 1/1 running, cannot claim messages", "WATCHDOG=1")
	supervisor.AwaitLog("cannot claim messages")
	direct.Dispatch(rig.Job{Name: "after"})
	proxy.Resume()
	systemd.await(healthy)
	wantOneRun(t, s, "after", 1)
	wantNoCrash(t, supervisor)
}

// Fault 9: the right to the table is taken away, and given back.
func TestARevokedGrantIsReportedAndOutlasted(t *testing.T) {
	t.Parallel()
	owner := rig.New(t, testenv.Database(t), withPool(""))
	owner.Must("migrate")
	role := "role_" + strings.ToLower(rand.Text())
	grant := "GRANT ALL ON ALL TABLES IN SCHEMA public TO " + role
	owner.Exec("CREATE ROLE " + role + " LOGIN PASSWORD 'secret'; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO " + role + "; " + grant)
	dsn, err := url.Parse(owner.DSN)
	check(t, err)
	dsn.User = url.UserPassword(role, "secret")

	s := rig.New(t, dsn.String(), withPool(""))
	systemd := listenAsSystemd(t, s)
	supervisor := s.Start("supervise")
	systemd.await(healthy)

	owner.Exec("REVOKE ALL ON messenger_messages FROM " + role)
	systemd.await("STATUS=.*permission denied", "WATCHDOG=1")
	supervisor.AwaitLog("permission denied")
	owner.Dispatch(rig.Job{Name: "a"})
	owner.Exec(grant)
	systemd.await(healthy)
	wantOneRun(t, s, "a", 1)
	wantNoCrash(t, supervisor)
}

// Fault 43: the database is down at the start, and again later. The service is ready, reloads, and resumes each time.
func TestTheSupervisorSitsOutADatabaseThatIsDown(t *testing.T) {
	direct, s, proxy := behindProxy(t)
	systemd := listenAsSystemd(t, s)
	proxy.Refuse()
	supervisor := s.Start("supervise")
	systemd.await("READY=1", "STATUS=.*cannot claim messages", "WATCHDOG=1")
	first := supervisor.Workers()
	supervisor.Signal(syscall.SIGHUP)
	systemd.await("RELOADING=1", "READY=1")
	awaitGone(s, first...)

	direct.Dispatch(rig.Job{Name: "a"})
	proxy.Resume()
	direct.Drain()
	workers := supervisor.Workers()

	proxy.Refuse()
	proxy.Cut()
	direct.Dispatch(rig.Job{Name: "a"})
	time.Sleep(rig.Size(2*time.Second, 5*time.Minute)) // the outage under test
	proxy.Resume()
	wantOneRun(t, s, "a", 2)
	if now := supervisor.Workers(); !slices.Equal(now, workers) {
		t.Errorf("the workers %v have become %v", workers, now)
	}
	if lines := strings.Count(supervisor.Log(), "\n"); lines > 100 {
		t.Errorf("the outages took %d lines of log", lines)
	}
}

// behindProxy starts a parallel test with two sites on one database, the second through the proxy.
func behindProxy(t *testing.T) (direct, proxied *rig.Site, proxy *testenv.Proxy) {
	t.Parallel()
	config := withPool("") + "lease: 3s"
	direct = rig.New(t, testenv.Database(t), config)
	proxy = testenv.NewProxy(t, direct.DSN)
	return direct, rig.New(t, proxy.DSN(), config), proxy
}

// Fault 38: a listing sits in a pager while workers are busy, and the WAL is still recycled.
func TestAListingInAPagerLetsTheWALBeRecycled(t *testing.T) {
	s := onSQLite(t, withPool(""))
	s.DispatchMany(3000, rig.Job{Name: "later"}, messenger.Delay(time.Hour))
	listing := s.Cmd(t.Context(), "show", "async", "--max", "3000", "--format", "json")
	pager, err := listing.StdoutPipe()
	check(t, err)
	check(t, listing.Start())
	t.Cleanup(func() { _ = listing.Wait() }) // the test's context has killed it
	_, err = bufio.NewReader(pager).ReadByte()
	check(t, err)

	const mebibytes = 48
	s.Start("supervise")
	for i := range mebibytes {
		s.Dispatch(messenger.Raw{Type: "job", Body: []byte(`{"name":"now"` + strings.Repeat(" ", 1<<20) + `}`)})
		s.Await(rig.Done, "now", i+1)
	}
	wal, err := os.Stat(strings.TrimPrefix(s.DSN, "sqlite://") + "-wal")
	check(t, err)
	if size := wal.Size() >> 20; size >= mebibytes || !rig.Alive(listing.Process.Pid) {
		t.Errorf("the WAL has %dM after %dM of messages; the listing is open: %t", size, mebibytes, rig.Alive(listing.Process.Pid))
	}
}
