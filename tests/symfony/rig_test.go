// Package symfony_test runs the worker beside Debian's Symfony Messenger. The
// PHP side is the application in shop/.
package symfony_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/cli"
	"github.com/messenger/messenger/internal/testenv"
)

// The test binary is also the worker.
func TestMain(m *testing.M) {
	if os.Getenv("AS_WORKER") != "" {
		cli.Main(setUpWorker)
	}
	testenv.Main(m)
}

type order struct {
	Number int       `json:"number"`
	Tags   []string  `json:"tags"`
	Note   *string   `json:"note"`
	Placed time.Time `json:"placed"`
}

func (order) MessageType() string { return `App\Message\Order` }

// setUpWorker also dispatches, if SEND names a transport, an order with a nil slice and a nil pointer.
func setUpWorker(ctx context.Context, a *app.App) error {
	messenger.Handle(a.Bus, handleOrder)
	if to := os.Getenv("SEND"); to != "" {
		_, err := a.Bus.Dispatch(ctx, order{Number: 7, Placed: time.Unix(0, 0).UTC()}, messenger.TransportsStamp{Names: []string{to}})
		return err
	}
	return nil
}

func handleOrder(ctx context.Context, o order) error {
	note, attempt := "-", messenger.EnvelopeFrom(ctx).Attempt()
	if o.Note != nil {
		note = *o.Note
	}
	journal, err := os.OpenFile(os.Getenv("JOURNAL"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(journal, "go %d order %d %s %s %s\n", attempt, o.Number, o.Tags, note, o.Placed.Format(time.RFC3339))
	switch {
	case os.Getenv("CRASH") != "" && attempt == 1:
		os.Exit(3)
	case os.Getenv("FAIL") != "":
		err = errors.New("Go is out of beans")
	}
	return errors.Join(err, journal.Close())
}

// sentByPHP is how either side's journal shows an order from shop:send.
func sentByPHP(side string, attempt, number int) string {
	return fmt.Sprintf(`%s %d order %d [hot café] it's "to\go" 2024-07-01T08:00:00+02:00`, side, attempt, number)
}

// A shop is the PHP application and a worker's config for it.
type shop struct {
	*testing.T
	dir string
	env []string
}

// newShop takes the application's database, and variables that replace those of
// shop/.env. To use a broker, set JSON_DSN and NATIVE_DSN.
func newShop(t *testing.T, database string, env ...string) *shop {
	testenv.Require(t, "php", "php-symfony-messenger")
	s := &shop{T: t, dir: t.TempDir()}
	url := strings.Replace(database, "sqlite://", "sqlite:///", 1)
	if strings.HasPrefix(url, "postgres") {
		url, _, _ = strings.Cut(url, "?")
		url += "?serverVersion=15&charset=utf8&sslmode=disable"
	}
	s.env = append([]string{"DATABASE_URL=" + url, "JOURNAL=" + filepath.Join(s.dir, "journal"), "COLUMNS=200"}, env...)
	s.configure("")
	return s
}

// eachTable runs a test on doctrine:// with each kind of database.
func eachTable(t *testing.T, test func(*shop)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) { test(newShop(t, dsn)) })
}

func (s *shop) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// configure writes config.yaml: the project, and more.
func (s *shop) configure(more string) {
	project, err := filepath.Abs("shop")
	s.must(err)
	s.must(os.WriteFile(filepath.Join(s.dir, "config.yaml"), fmt.Appendf(nil, "symfony: %q\n%s", project, more), 0o600))
}

// with returns the shop with more variables for its commands.
func (s *shop) with(env ...string) *shop {
	return &shop{s.T, s.dir, slices.Concat(s.env, env)}
}

func (s *shop) php(args ...string) *process {
	return s.start("php", append([]string{"shop/bin/console", "--no-interaction"}, args...))
}

func (s *shop) worker(args ...string) *process {
	self, err := os.Executable()
	s.must(err)
	return s.with("AS_WORKER=1", "WORKER_CONFIG="+filepath.Join(s.dir, "config.yaml")).start(self, args)
}

type process struct {
	*shop
	cmd    *exec.Cmd
	output bytes.Buffer
}

func (s *shop) start(program string, args []string) *process {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	p := &process{shop: s, cmd: exec.CommandContext(ctx, program, args...)}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), s.env...), &p.output, &p.output
	p.cmd.WaitDelay = 5 * time.Second
	s.must(p.cmd.Start())
	s.Cleanup(func() {
		cancel()
		if p.cmd.ProcessState == nil {
			s.Logf("%q ended with %v:\n%s", args, p.cmd.Wait(), &p.output)
		}
	})
	return p
}

// ok waits for success, and wants each text in the output.
func (p *process) ok(texts ...string) string {
	p.Helper()
	return p.wait(true, texts)
}

func (p *process) fails(texts ...string) {
	p.Helper()
	p.wait(false, texts)
}

func (p *process) stop() {
	p.Helper()
	p.must(p.cmd.Process.Signal(syscall.SIGTERM))
	p.ok()
}

func (p *process) wait(succeeds bool, texts []string) string {
	p.Helper()
	err := p.cmd.Wait()
	lacking := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(p.output.String(), text) })
	if succeeds != (err == nil) || len(lacking) > 0 {
		p.Fatalf("%q ended with %v; its output lacks %q:\n%s", p.cmd.Args[1:], err, lacking, &p.output)
	}
	return p.output.String()
}

// journal has a line for each attempt of either side.
func (s *shop) journal() []string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "journal")) // there is none before the first
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (s *shop) awaitJournal(lines int) {
	s.Helper()
	testenv.Eventually(s.T, fmt.Sprint(lines, " attempts"), func() bool { return len(s.journal()) >= lines })
}

func (s *shop) wantJournal(want ...string) {
	s.Helper()
	if got := s.journal(); !slices.Equal(got, want) {
		s.Fatalf("the journal is\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
