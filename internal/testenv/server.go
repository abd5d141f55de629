package testenv

import (
	"errors"
	"os/exec"
	"syscall"
)

// A server is what PgBouncer and the brokers share: a program that can be
// stopped and started again on the same port and data. Its methods must not
// be called concurrently.
type server struct {
	sandbox *sandbox
	port    string
	command func() *exec.Cmd
	ready   string // what it logs once it accepts connections
	process *process
}

func newServer(name, ready string) (*server, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	box, err := newSandbox(name)
	if err != nil {
		return nil, err
	}
	return &server{sandbox: box, port: port, ready: ready}, nil
}

// launch writes the server's files and starts it for the first time.
func (s *server) launch(files map[string]string) error {
	for name, content := range files {
		if err := s.sandbox.write(name, content); err != nil {
			return err
		}
	}
	return s.Start()
}

// Addr is the server's host:port.
func (s *server) Addr() string { return address(s.port) }

// Start starts a stopped server, and waits until it accepts connections.
func (s *server) Start() (err error) {
	if !s.process.running() {
		s.process, err = startProcess(s.command(), syscall.SIGKILL, s.ready)
	}
	return err
}

// Stop shuts the server down in good order and keeps its data.
func (s *server) Stop() error { return s.process.stop(syscall.SIGTERM) }

// Kill ends the server with SIGKILL and keeps its data.
func (s *server) Kill() error { return s.process.kill() }

// Close kills the server and removes its data.
func (s *server) Close() error { return errors.Join(s.Kill(), s.sandbox.remove()) }
