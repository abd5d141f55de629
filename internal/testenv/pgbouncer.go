package testenv

import (
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"testing"
)

const pgbouncerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
max_client_conn = 500
; Hands out server connections in turn, so that reliance on session state shows.
server_round_robin = 1
`

// PgBouncer pools connections to one PostgreSQL server in transaction mode.
type PgBouncer struct {
	*server
	target url.URL
}

// NewPgBouncer is [StartPgBouncer] for a test.
func NewPgBouncer(t testing.TB, dsn string) *PgBouncer {
	t.Helper()
	b, err := StartPgBouncer(dsn)
	return adopt(t, b, err)
}

// StartPgBouncer starts a pooler in front of the server that dsn names, for its user.
func StartPgBouncer(dsn string) (*PgBouncer, error) {
	program, err := findProgram("pgbouncer", "pgbouncer", "/usr/sbin/pgbouncer")
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	s, err := newServer("pgbouncer", "process up")
	if err != nil {
		return nil, err
	}
	s.command = func() *exec.Cmd { return s.sandbox.command(program, "pgbouncer.ini") }
	password, _ := target.User.Password()
	if err := s.launch(map[string]string{
		"pgbouncer.ini": fmt.Sprintf(pgbouncerConfig, target.Hostname(), target.Port(), loopback, s.port),
		"users.txt":     fmt.Sprintf("%q %q\n", target.User.Username(), password),
	}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &PgBouncer{server: s, target: *target}, nil
}

// DSN reaches the original database through the pooler.
func (b *PgBouncer) DSN() string { return withHost(b.target, b.Addr()) }

func withHost(dsn url.URL, host string) string {
	dsn.Host = host
	return dsn.String()
}
