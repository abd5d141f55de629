package amqp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/transport"
)

const (
	// callTimeout must not exceed delayQueueGrace, or a delay queue could expire
	// before a message that was confirmed into it.
	callTimeout = delayQueueGrace
	// lastWord is how long a call may go on after its context has ended.
	lastWord = 2 * time.Second
)

var errSilent = errors.New("no answer in time; it may be overloaded, or blocking publishers for lack of memory or disk")

// A connection is never mended: after a fault, its owner makes another.
type connection struct {
	*amqp091.Connection
	socket   net.Conn
	declared sync.Map // the layouts that are known to exist
}

func (s server) connect(ctx context.Context) (*connection, error) {
	socket, err := s.Dial(ctx)
	if err != nil {
		return nil, err
	}
	var auth amqp091.Authentication = &amqp091.PlainAuth{Username: s.user, Password: s.password}
	if s.external {
		auth = &amqp091.ExternalAuth{}
	}
	c := &connection{socket: socket}
	err = c.call(ctx, func() (err error) {
		c.Connection, err = amqp091.Open(socket, amqp091.Config{
			SASL: []amqp091.Authentication{auth}, Vhost: s.vhost, Heartbeat: s.heartbeat, Locale: "en_US",
		})
		return err
	})
	if err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

// call bounds an exchange with the broker. The only way to interrupt one is to
// cut the connection, which costs all that it holds, so it gets time to finish.
func (c *connection) call(ctx context.Context, exchange func() error) error {
	limit, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWord, cancel) })()
	spare := context.AfterFunc(limit, c.cut)
	err := exchange()
	if !spare() {
		return errSilent
	}
	return err
}

func (c *connection) cut() { c.socket.Close() }

// close waits until the broker has taken all that was written, acks included.
func (c *connection) close() {
	_ = c.CloseDeadline(time.Now().Add(lastWord)) // the socket is closed either way
	c.cut()
}

// prepare declares a layout, once for each connection.
func (c *connection) prepare(ch *amqp091.Channel, l *layout) error {
	if _, done := c.declared.Load(l); done || !l.autoSetup {
		return nil
	}
	err := l.declare(ch)
	if err == nil {
		c.declared.Store(l, true)
	}
	return err
}

// explain names the server in an error, and marks a refusal that waiting cannot mend.
func (s server) explain(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("RabbitMQ at %s: %w", s.Address, err)
	if refusal, ok := errors.AsType[*amqp091.Error](err); ok && refusal.Server && refusal.Code == amqp091.AccessRefused {
		return &transport.SetupError{Err: fmt.Errorf("%w; check the user, password and permissions", err)}
	}
	return err
}
