package supervisor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The test binary plays the workers, and a supervisor to send signals to. Each
// runs in a folder of its own, where files serve as its input and output.
var roles = map[string]func(){
	"worker":     playWorker,
	"supervisor": playSupervisor,
	"hog":        playHog,
}

func TestMain(m *testing.M) {
	if play, ok := roles[os.Args[len(os.Args)-1]]; ok {
		play()
		syscall.Exit(0) // os.Exit would sleep for a second under the race detector
	}
	os.Exit(m.Run())
}

// playWorker behaves as its payload says.
func playWorker() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	awaitRemoval("hold-attach")
	link := must(Attach())
	defer func() { check(link.Close()) }()
	journal("started")
	awaitRemoval("hold-ready")
	link.Ready()
	link.Trouble(os.Getenv("TROUBLE"))

	switch behaviour, _, _ := strings.Cut(string(link.Payload), " "); behaviour {
	case "recycle":
		link.Exiting("reached limit 1")
		return
	case "crash":
		link.Note("message 7 ignored its timeout")
		os.Exit(3)
	case "deadlock":
		link.Probe(func() bool { select {} })
	case "introspect":
		seen := must(exec.Command("sh", "-c", "env; ls -l /proc/$$/fd/3 /proc/$$/fd/4 2>/dev/null; true").Output())
		check(os.WriteFile("seen", seen, 0o600))
		journal(fmt.Sprintf("link %d %s %d %s", link.ID, link.Pool, len(link.Payload), link.TimeLimit))
	case "parent":
		spawn("sleep", "600")
	case "hog":
		spawn(os.Args[0], "hog")
	case "drain":
		link.Draining()
		awaitRemoval("hold-work")
		return
	}

	select {
	case <-signals:
		link.Signalled()
		link.Draining()
		journal("signalled")
	case <-link.Retired():
		journal("retired")
	}
	awaitRemoval("hold-work")
	journal("finished")
}

// spawn starts a subprocess in its own process group, as a handler would.
func spawn(name string, args ...string) {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(cmd.Start())
	journal(fmt.Sprint("subprocess ", cmd.Process.Pid))
}

func playHog() {
	ballast := []byte(strings.Repeat("x", 128<<20))
	time.Sleep(time.Minute)
	runtime.KeepAlive(ballast)
}

func playSupervisor() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	s := must(New(Options{
		Unresponsive: must(time.ParseDuration(os.Getenv("UNRESPONSIVE"))),
		Pools: []Pool{
			{Name: "main", Command: []string{os.Args[0], "worker"}, Payload: []byte(os.Getenv("BEHAVIOUR")), Min: 2, Grace: time.Minute},
			{Name: "php", Command: []string{"sh", "-c", "echo foreign $$ >>journal; exec sleep 600"}, Foreign: true, Min: 1},
		},
	}))
	go func() {
		for range hangups {
			s.Reload()
		}
	}()
	check(s.Run(ctx))
}

// journal appends an event and this process's id to the file "journal".
func journal(event string) {
	file := must(os.OpenFile("journal", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	must(fmt.Fprintln(file, event, os.Getpid()))
	check(file.Close())
}

func awaitRemoval(name string) {
	for {
		if _, err := os.Stat(name); err != nil {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
