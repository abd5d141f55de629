package deploy

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite worker.service from its template")

func TestShippedUnitIsTheRendering(t *testing.T) {
	want := render(t, Packaged())
	if *update {
		write(t, "worker.service", want)
	}
	if got, err := os.ReadFile("worker.service"); err != nil || string(got) != want {
		t.Errorf("worker.service is out of date (%v): run go test ./deploy -update", err)
	}
}

func TestOddPathsStayOneWord(t *testing.T) {
	text := render(t, Unit{
		Binary: "/opt/my app/100%/$w", Config: `/etc/a "b"\$HOME%h.yaml`, User: "www-data",
		Grace: 10 * time.Minute, Writable: []string{"/etc/my db", "/srv/db"},
	})
	for _, want := range []string{
		`ExecStart="/opt/my app/100%%/$w" supervise --config "/etc/a \"b\"\\$$HOME%%h.yaml"`,
		`ReadWritePaths="-/etc/my db"`,
		`ReadWritePaths=-/srv/db`,
		`TimeoutStopSec=625`,
	} {
		if !strings.Contains(text, "\n"+want+"\n") {
			t.Errorf("no line %s in:\n%s", want, text)
		}
	}
}

func TestWhatSystemdCannotTakeIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*Unit){
		"relative path":       func(u *Unit) { u.Config = "config.yaml" },
		"newline in a path":   func(u *Unit) { u.Writable = []string{"/a\nUser=root"} },
		"quote in the binary": func(u *Unit) { u.Binary = "/opt/it's/worker" },
		"no user":             func(u *Unit) { u.User = "" },
		"newline in the user": func(u *Unit) { u.User = "a\nUser=root" },
	} {
		unit := Packaged()
		spoil(&unit)
		if _, err := unit.Render(); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestSystemdAcceptsTheUnitAndRatesItWell(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("needs systemd-analyze, from the systemd package")
	}
	dir := t.TempDir()
	unit := Packaged()
	unit.Binary, unit.Writable = filepath.Join(dir, "my 100% $worker"), []string{`/etc/my "db"`}
	write(t, unit.Binary, "#!/bin/sh\n")
	if err := os.Chmod(unit.Binary, 0o700); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(dir, "worker.service")
	write(t, file, render(t, unit))

	if out, err := exec.Command("systemd-analyze", "verify", file).CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("verify: %v\n%s", err, out)
	}
	if out, err := exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=40", file).CombinedOutput(); err != nil {
		t.Errorf("security: %v\n%s", err, out)
	}
}

func render(t *testing.T, unit Unit) string {
	t.Helper()
	text, err := unit.Render()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
