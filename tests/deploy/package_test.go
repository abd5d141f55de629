package deploy_test

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

const (
	stateFolder = "/var/lib/worker"
	database    = stateFolder + "/messenger.db"
	unitFile    = "/lib/systemd/system/worker.service"

	service  = "worker"
	member   = "messenger-test-member"
	outsider = "messenger-test-outsider"
)

func TestTheDebianPackage(t *testing.T) {
	m := newMachine(t)
	dist := t.TempDir()
	rig.Command(t, "", []string{"DIST=" + dist}, "../../deploy/package.sh", "v1.2.3")
	debs, _ := filepath.Glob(dist + "/messenger_1.2.3_*.deb")
	tarballs, _ := filepath.Glob(dist + "/messenger_1.2.3_linux_*.tar.gz")
	if len(debs) != 1 || len(tarballs) != 1 {
		t.Fatalf("it built %v and %v", debs, tarballs)
	}
	wantText(t, m.root("tar", "-tf", tarballs[0]), "/worker\n", "/LICENSE\n", "/completions/worker.fish\n")

	m.root("dpkg", "--install", debs[0])
	m.root("useradd", "--groups", service, member)
	m.root("useradd", outsider)
	m.checkInstallation()
	for _, first := range []string{"root", member, service} {
		m.runMainJob(first)
	}
	m.checkUsersMayRaceToCreateTheFiles()
	m.checkMessagesOutliveThePackage(debs[0])
}

// A machine is this one, on which the test may install the package and add users.
type machine struct {
	t    *testing.T
	site *rig.Site // only starts commands: they find the package's config
}

func newMachine(t *testing.T) *machine {
	rig.OnlyLong(t)
	if os.Getenv("MESSENGER_TEST_INSTALL") == "" || os.Geteuid() != 0 {
		t.Skip("it installs a package and adds users: run it as root, with MESSENGER_TEST_INSTALL=1")
	}
	testenv.Require(t, "systemd-analyze", "systemd")
	for _, path := range []string{"/run/systemd/system", "/usr/bin/worker", "/etc/worker", stateFolder} {
		if _, err := os.Lstat(path); err == nil {
			t.Fatalf("%s exists; use a container, with neither systemd running nor the package", path)
		}
	}
	users := []string{member, outsider, service}
	for _, name := range users {
		_, noUser := user.Lookup(name)
		if _, noGroup := user.LookupGroup(name); noUser == nil || noGroup == nil {
			t.Fatalf("the user or group %s exists, and the test would delete it", name)
		}
	}
	t.Cleanup(func() {
		undo := `dpkg --purge messenger; rm -rf "$0"; for name; do userdel "$name"; done; ! getent passwd "$@" && ! getent group "$@"`
		if out, err := exec.Command("sh", append([]string{"-c", undo, stateFolder}, users...)...).CombinedOutput(); err != nil {
			t.Errorf("cannot clean up: %v\n%s", err, out)
		}
	})
	m := &machine{t: t, site: rig.New(t, "", "")}
	m.site.Program = "setpriv"
	// As after sudo -u in root's home, other users cannot even look for a config here.
	check(t, os.Remove(m.site.Path("config.yaml")))
	check(t, os.Chmod(m.site.Dir, 0o700))
	return m
}

func (m *machine) root(program string, args ...string) string {
	m.t.Helper()
	return rig.Command(m.t, "", nil, program, args...)
}

// as makes the arguments that run a command as a user, with a umask that would shut everyone else out.
func as(name string, command ...string) []string {
	return append([]string{"--reuid", name, "--regid", name, "--init-groups", "--reset-env", "sh", "-c", `umask 077; exec "$@"`, "sh"}, command...)
}

func (m *machine) checkInstallation() {
	wantText(m.t, m.root("worker", "version"), "v1.2.3")
	if linked, _ := exec.Command("ldd", "/usr/bin/worker").CombinedOutput(); !strings.Contains(string(linked), "not a dynamic executable") {
		m.t.Errorf("the binary needs %s", linked)
	}
	if said := m.site.Must(as(service, "worker", "check")...).Stderr; said != "" {
		m.t.Errorf("check says %s", said)
	}
	if said := m.root("systemd-analyze", "verify", unitFile); said != "" {
		m.t.Errorf("systemd-analyze verify says %s", said)
	}
	rating := m.root("systemd-analyze", "security", "--offline=true", "--threshold=40", unitFile)
	m.t.Log(rating[strings.Index(rating, "Overall"):])
	wantText(m.t, m.root("systemctl", "is-enabled", "worker"), "enabled")
	wantText(m.t, m.root("stat", "-c", "%a %U:%G", stateFolder), "2770 worker:worker")
	wantText(m.t, m.root("dpkg-query", "--listfiles", "messenger"), "completions/worker\n", "/_worker\n", "/worker.fish\n")
}

// runMainJob has one user create every file of the database, and all three share them.
func (m *machine) runMainJob(first string) {
	m.root("find", stateFolder, "-mindepth", "1", "-delete")
	holder := m.site.Start(as(first, "worker", "consume", "async")...)
	holder.AwaitLog("worker started")
	m.site.Must(as(first, "worker", "dispatch", "coffee.order", `{"from":"first"}`)...)
	for _, file := range []string{database, database + "-wal", database + "-shm", database + "-lock"} {
		wantText(m.t, m.root("stat", "-c", "%n %a %G", file), file+" 660 worker")
		if m.site.Run(as(outsider, "cat", file)...).Status == 0 {
			m.t.Errorf("an outsider can read %s", file)
		}
	}

	supervisor := m.site.Start(as(service, "worker", "supervise", "--config", "/etc/worker/config.yaml")...)
	supervisor.AwaitLog("first")
	holder.Signal(syscall.SIGKILL) // which leaves its -wal and -shm in use
	for _, name := range []string{member, "root", service} {
		m.site.Must(as(name, "worker", "dispatch", "coffee.order", `{"from":"sent-by-`+name+`"}`)...)
		supervisor.AwaitLog("sent-by-" + name)
		m.site.Must(as(name, "worker", "stats")...)
	}
	refused := m.site.Run(as(outsider, "worker", "dispatch", "coffee.order")...)
	if wantText(m.t, refused.Stderr, "permission denied"); refused.Status == 0 {
		m.t.Error("an outsider can dispatch")
	}
	supervisor.Stop()
	if log := supervisor.Log(); slices.ContainsFunc([]string{" WRN ", " ERR "}, func(level string) bool { return strings.Contains(log, level) }) {
		m.t.Errorf("after %s made the files, the service complains", first)
	}
}

// With no service running, each command may be the one that creates or deletes the WAL's files.
func (m *machine) checkUsersMayRaceToCreateTheFiles() {
	const thrice = "for i in 1 2 3; do worker dispatch --transport async coffee.order || exit; done"
	for range 30 {
		m.root("find", stateFolder, "-mindepth", "1", "-delete")
		var racing []*rig.Process
		for _, name := range []string{"root", member, service} {
			racing = append(racing, m.site.Start(as(name, "sh", "-c", thrice)...))
		}
		for _, p := range racing {
			p.Succeeds()
		}
	}
}

func (m *machine) checkMessagesOutliveThePackage(deb string) {
	m.site.Must(as(member, "worker", "dispatch", "coffee.order", `{"size":"kept"}`)...)
	m.root("sh", "-c", "echo '# edited' >>/etc/worker/config.yaml")
	m.root("dpkg", "--install", deb)
	m.root("dpkg", "--remove", "messenger")
	wantText(m.t, m.root("cat", "/etc/worker/config.yaml"), "# edited")
	m.root("dpkg", "--purge", "messenger")
	for _, path := range []string{"/etc/worker", "/etc/systemd/system/multi-user.target.wants/worker.service"} {
		if _, err := os.Lstat(path); err == nil {
			m.t.Errorf("%s outlives a purge", path)
		}
	}

	m.root("dpkg", "--install", deb)
	wantText(m.t, m.site.Must(as(service, "worker", "consume", "high", "--stop-when-empty")...).Stderr, "kept")
}
