package testenv

import (
	"errors"
	"fmt"
	"os/exec"
	"testing"
)

// RedisOptions configure a server. With the zero value it keeps nothing on disk.
type RedisOptions struct {
	// Durable syncs every write to an append-only file before confirming it.
	Durable bool
	// TLS, if set, is the only way in, and clients must show this certificate too.
	TLS *Certificate
}

// Redis is a Redis server with no password.
type Redis struct{ *server }

// NewRedis is [StartRedis] for a test.
func NewRedis(t testing.TB, options RedisOptions) *Redis {
	t.Helper()
	r, err := StartRedis(options)
	return adopt(t, r, err)
}

// StartRedis starts a new, empty server.
func StartRedis(options RedisOptions) (*Redis, error) {
	program, err := findProgram("redis-server", "redis-server")
	if err != nil {
		return nil, err
	}
	s, err := newServer("redis", "Ready to accept connections")
	if err != nil {
		return nil, err
	}
	s.command = func() *exec.Cmd { return s.sandbox.command(program, "./redis.conf") }
	config := fmt.Sprintf("bind %s\nport %s\nsave \"\"\n", loopback, s.port)
	if options.Durable {
		config += "appendonly yes\nappendfsync always\n"
	}
	files := map[string]string{}
	if options.TLS != nil {
		files["tls.pem"] = options.TLS.PEM
		config += fmt.Sprintf("port 0\ntls-port %s\ntls-cert-file tls.pem\ntls-key-file tls.pem\ntls-ca-cert-file tls.pem\n", s.port)
	}
	files["redis.conf"] = config
	if err := s.launch(files); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &Redis{s}, nil
}

// DSN has no path, so that a caller can append one.
func (r *Redis) DSN() string { return "redis://" + r.Addr() }
