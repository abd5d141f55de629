package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	redigo "github.com/gomodule/redigo/redis"
	"golang.org/x/sync/semaphore"

	"github.com/messenger/messenger/transport"
)

const (
	callTimeout    = 5 * time.Second
	maxConnections = 64
	// trustedFor is how long a connection may rest and be used again with no ping. A restart takes longer.
	trustedFor = 10 * time.Millisecond
)

// A client repeats nothing, as a read whose reply was lost has taken entries.
// For the same reason a context does not interrupt a command that has been sent.
type client struct {
	server
	pool *redigo.Pool
	// slots stands in for the pool's own limit, which panics if a cancelled call meets a closed pool.
	slots *semaphore.Weighted
	// demoted is when a connection last turned out to lead to a replica, as after a failover.
	demoted atomic.Pointer[time.Time]
}

func newClient(s server) *client {
	c := &client{server: s, slots: semaphore.NewWeighted(maxConnections)}
	c.pool = &redigo.Pool{DialContext: s.connect, TestOnBorrowContext: c.vet, MaxIdle: maxConnections}
	return c
}

func (s server) connect(ctx context.Context) (redigo.Conn, error) {
	return redigo.DialContext(ctx, "tcp", s.Address,
		redigo.DialContextFunc(func(ctx context.Context, _, _ string) (net.Conn, error) { return s.Dial(ctx) }),
		redigo.DialUsername(cmp.Or(s.user, "default")), redigo.DialPassword(s.password), redigo.DialDatabase(s.database),
		redigo.DialReadTimeout(callTimeout), redigo.DialWriteTimeout(callTimeout))
}

// vet returns an error for a resting connection that must not be used again.
func (c *client) vet(ctx context.Context, conn redigo.Conn, lastUsed time.Time) error {
	if at := c.demoted.Load(); at != nil && !lastUsed.After(*at) {
		return errors.New("it may lead to a replica")
	}
	if time.Since(lastUsed) < trustedFor {
		return nil
	}
	if _, err := redigo.DoContext(conn, ctx, "PING"); unanswered(err) {
		return err
	}
	return nil
}

func (c *client) do(ctx context.Context, name string, args ...any) (any, error) {
	return c.with(ctx, func(conn redigo.Conn) (any, error) { return conn.Do(name, args...) })
}

// A command is one step of a pipeline.
type command struct {
	name string
	args redigo.Args
}

// pipeline sends the commands at once. It returns the first refusal beside all the replies.
func (c *client) pipeline(ctx context.Context, commands []command) ([]any, error) {
	if len(commands) == 0 {
		return nil, nil
	}
	var replies []any
	_, err := c.with(ctx, func(conn redigo.Conn) (_ any, err error) {
		for _, command := range commands {
			if err := conn.Send(command.name, command.args...); err != nil {
				return nil, err
			}
		}
		replies, err = redigo.Values(conn.Do(""))
		for _, reply := range replies {
			if refusal, ok := reply.(redigo.Error); ok {
				return nil, refusal
			}
		}
		return nil, err
	})
	return replies, err
}

func (c *client) with(ctx context.Context, use func(redigo.Conn) (any, error)) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+c.Timeout) // for a ping and then a new connection
	defer cancel()
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.slots.Release(1)
	conn, err := c.pool.GetContext(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := use(conn)
	conn.Close()
	if refused(err, "READONLY") {
		c.demoted.Store(new(time.Now()))
	}
	return reply, err
}

// refused reports whether Redis answered with this code. Redis 6 puts a script's after other words.
func refused(err error, code string) bool {
	refusal, ok := errors.AsType[redigo.Error](err)
	return ok && strings.Contains(string(refusal), code)
}

// unanswered tells a failed connection from a refusal.
func unanswered(err error) bool { return err != nil && !refused(err, "") }

// explain names the server in an error, and marks a refusal that waiting cannot mend.
func (s server) explain(err error) error {
	if err == nil {
		return nil
	}
	explained := fmt.Errorf("Redis at %s: %w", s.Address, err) //nolint:staticcheck // a proper noun
	for code, hint := range map[string]string{
		"WRONGPASS": "check the user and password in the DSN",
		"NOAUTH":    "put the password in the DSN, as in redis://:PASSWORD@HOST",
		"NOPERM":    "let the user run stream, sorted set and script commands",
		"WRONGTYPE": "the key holds something else, so name another stream",
	} {
		if refused(err, code) {
			return &transport.SetupError{Err: fmt.Errorf("%w; %s", explained, hint)}
		}
	}
	return explained
}
