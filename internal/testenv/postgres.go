package testenv

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// PostgresOptions configure a server. The zero value is the fastest for tests.
type PostgresOptions struct {
	// Durable keeps PostgreSQL's defaults, fsync among them. Without it commits
	// still survive Stop(Immediate), though they would not survive a power cut.
	Durable bool
	// Settings are applied last, each as "name=value".
	Settings []string
}

// A StopMode is one of PostgreSQL's ways to shut down.
type StopMode syscall.Signal

const (
	// Fast ends all sessions and writes a checkpoint, as a planned restart does.
	Fast = StopMode(syscall.SIGINT)
	// Immediate is a crash: the next start recovers from the write-ahead log.
	Immediate = StopMode(syscall.SIGQUIT)
)

// Postgres is a PostgreSQL server whose superuser, postgres, needs no password.
// Stop, Start and Close must not be called concurrently.
type Postgres struct {
	options   PostgresOptions
	bin       string
	port      string
	sandbox   *sandbox
	process   *process
	databases atomic.Int64
}

// NewPostgres starts a server for a test that stops or reconfigures it.
// Other tests use [Database].
func NewPostgres(t testing.TB, options PostgresOptions) *Postgres {
	t.Helper()
	p, err := StartPostgres(options)
	return adopt(t, p, err)
}

// StartPostgres starts a new, empty server.
func StartPostgres(options PostgresOptions) (*Postgres, error) {
	return startPostgres(options, "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C")
}

// startPostgres has one of PostgreSQL's tools fill a data directory, and serves it.
func startPostgres(options PostgresOptions, tool string, args ...string) (*Postgres, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	box, err := newSandbox("postgres")
	if err != nil {
		return nil, err
	}
	p := &Postgres{options: options, bin: bin, port: port, sandbox: box}
	if err = box.run(filepath.Join(bin, tool), append(args, "--no-sync", "--pgdata=data")...); err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// findPostgres returns the directory of the server's programs, which Debian keeps off PATH.
func findPostgres() (string, error) {
	paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	slices.Reverse(paths)
	initdb, err := findProgram("initdb", "postgresql", append([]string{"initdb"}, paths...)...)
	if err != nil {
		if dir, configErr := exec.Command("pg_config", "--bindir").Output(); configErr == nil {
			initdb, err = findProgram("initdb", "postgresql", filepath.Join(strings.TrimSpace(string(dir)), "initdb"))
		}
	}
	if err != nil {
		return "", fmt.Errorf("PostgreSQL's %w", err)
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

// Start starts a stopped server on its old port, and waits until it accepts connections.
func (p *Postgres) Start() (err error) {
	if p.process.running() {
		return nil
	}
	settings := []string{"listen_addresses=" + loopback, "port=" + p.port, "unix_socket_directories="}
	if !p.options.Durable {
		settings = append(settings, "fsync=off", "full_page_writes=off", "max_connections=500", "shared_buffers=64MB")
	}
	args := []string{"-D", "data"}
	for _, setting := range append(settings, p.options.Settings...) {
		args = append(args, "-c", setting)
	}
	cmd := p.sandbox.command(filepath.Join(p.bin, "postgres"), args...)
	p.process, err = startProcess(cmd, syscall.Signal(Immediate), "database system is ready to accept")
	return err
}

// Stop shuts the server down and keeps its data.
func (p *Postgres) Stop(mode StopMode) error { return p.process.stop(syscall.Signal(mode)) }

// Close stops the server and removes its data.
func (p *Postgres) Close() error { return errors.Join(p.process.kill(), p.sandbox.remove()) }

// Addr is the server's host:port.
func (p *Postgres) Addr() string { return address(p.port) }

// DSN names the database "postgres", which every server has.
func (p *Postgres) DSN() string { return p.dsn("postgres") }

func (p *Postgres) dsn(database string) string {
	return "postgres://postgres@" + p.Addr() + "/" + database + "?sslmode=disable"
}

// CreateDatabase returns the DSN of a new, empty database.
func (p *Postgres) CreateDatabase() (string, error) {
	name := fmt.Sprintf("test_%d", p.databases.Add(1))
	return p.dsn(name), p.exec("CREATE DATABASE " + name)
}

// DropDatabase removes a database made by CreateDatabase, and ends its sessions.
func (p *Postgres) DropDatabase(dsn string) error {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return err
	}
	return p.exec("DROP DATABASE IF EXISTS " + pgx.Identifier{config.Database}.Sanitize() + " WITH (FORCE)")
}

func (p *Postgres) exec(sql string) error {
	return p.session(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

func (p *Postgres) session(use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.DSN())
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, conn), conn.Close(ctx))
}
