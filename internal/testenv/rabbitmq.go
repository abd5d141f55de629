package testenv

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"testing"
)

// RabbitMQ is a broker of one node, with the user guest and the virtual host "/".
// It takes seconds to start, so a package's tests do well to share one.
type RabbitMQ struct {
	*server
	epmd    *process
	tlsPort string
}

// NewRabbitMQ is [StartRabbitMQ] for a test.
func NewRabbitMQ(t testing.TB) *RabbitMQ {
	t.Helper()
	r, err := StartRabbitMQ()
	return adopt(t, r, err)
}

// NewRabbitMQWithTLS also listens at [RabbitMQ.TLSDSN], where clients must show c too.
func NewRabbitMQWithTLS(t testing.TB, c *Certificate) *RabbitMQ {
	t.Helper()
	r, err := startRabbitMQ(c)
	return adopt(t, r, err)
}

// StartRabbitMQ starts a new, empty broker.
func StartRabbitMQ() (*RabbitMQ, error) { return startRabbitMQ(nil) }

func startRabbitMQ(c *Certificate) (*RabbitMQ, error) {
	// Debian's script on PATH is a wrapper that insists on the system's user and directories.
	program, err := findProgram("rabbitmq-server", "rabbitmq-server", "/usr/lib/rabbitmq/bin/rabbitmq-server")
	if err != nil {
		return nil, err
	}
	s, err := newServer("rabbitmq", "Server startup complete")
	if err != nil {
		return nil, err
	}
	r := &RabbitMQ{server: s}
	if err := r.launchNode(program, c); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *RabbitMQ) launchNode(program string, c *Certificate) error {
	epmdPort, err := r.startEpmd()
	if err != nil {
		return err
	}
	distributionPort, err := freePort()
	if err != nil {
		return err
	}
	r.command = func() *exec.Cmd {
		cmd := r.sandbox.command(program)
		cmd.Env = append(cmd.Env, r.environment(epmdPort, distributionPort)...)
		return cmd
	}
	files := map[string]string{
		"rabbitmq.conf":     "listeners.tcp.default = " + r.Addr() + "\n",
		"rabbitmq-env.conf": "",
		"enabled_plugins":   "[].\n",
	}
	if c != nil {
		if r.tlsPort, err = freePort(); err != nil {
			return err
		}
		files["tls.pem"] = c.PEM
		files["rabbitmq.conf"] += fmt.Sprintf(rabbitMQTLS, address(r.tlsPort), r.sandbox.path("tls.pem"))
	}
	return r.launch(files)
}

const rabbitMQTLS = `listeners.ssl.default = %s
ssl_options.certfile = %[2]s
ssl_options.keyfile = %[2]s
ssl_options.cacertfile = %[2]s
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
`

// startEpmd runs Erlang's port mapper, which a node would otherwise leave behind as a daemon.
func (r *RabbitMQ) startEpmd() (port string, err error) {
	program, err := findProgram("epmd", "rabbitmq-server")
	if err != nil {
		return "", err
	}
	if port, err = freePort(); err != nil {
		return "", err
	}
	cmd := r.sandbox.command(program, "-address", loopback, "-port", port, "-d", "-d")
	r.epmd, err = startProcess(cmd, syscall.SIGKILL, "entering the main select() loop")
	return port, err
}

func (r *RabbitMQ) environment(epmdPort, distributionPort string) []string {
	return []string{
		"ERL_EPMD_ADDRESS=" + loopback,
		"ERL_EPMD_PORT=" + epmdPort,
		"RABBITMQ_NODENAME=messenger" + r.port + "@localhost",
		"RABBITMQ_DIST_PORT=" + distributionPort,
		"RABBITMQ_CONFIG_FILE=" + r.sandbox.path("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES=" + r.sandbox.path("conf.d"),
		"RABBITMQ_CONF_ENV_FILE=" + r.sandbox.path("rabbitmq-env.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + r.sandbox.path("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + r.sandbox.path("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + r.sandbox.path("data"),
		"RABBITMQ_LOG_BASE=" + r.sandbox.path("log"),
		"RABBITMQ_LOGS=-",
		// With input allowed the script becomes the node, so that its exit is the node's.
		"RABBITMQ_ALLOW_INPUT=true",
		// The +sbwt flags keep idle schedulers from spinning on cores that tests need.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}" +
			" +sbwt none +sbwtdcpu none +sbwtdio none",
	}
}

// DSN has no path, so that a caller can append one, such as "/%2f/messages".
func (r *RabbitMQ) DSN() string { return "amqp://guest:guest@" + r.Addr() }

// TLSDSN is [RabbitMQ.DSN] over TLS.
func (r *RabbitMQ) TLSDSN() string { return "amqps://guest:guest@" + address(r.tlsPort) }

// Close kills the broker and removes its data.
func (r *RabbitMQ) Close() error { return errors.Join(r.epmd.kill(), r.server.Close()) }
