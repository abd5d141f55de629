package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// parsePostgres reads what follows postgres://. Its errors quote none of it: in
// a broken address there is no telling which part is the password.
func parsePostgres(address string) (*pgxpool.Config, error) {
	const hint = "write postgres://user:password@host:port/name, with any @ / ? # % in the password percent-encoded"
	// An @ or / in a password would end it early, and its rest be shown as the host or name.
	bare := regexp.MustCompile(`[?&](user|password|application_name)=[^&]*`).ReplaceAllString(address, "")
	if regexp.MustCompile(`(?s)[@/].*@`).MatchString(bare) {
		return nil, errors.New("the PostgreSQL address has an @ after its host: " + hint)
	}
	config, err := pgxpool.ParseConfig("postgres://" + address)
	if err != nil {
		if file, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("the PostgreSQL address names a file that cannot be read: %w", file)
		}
		if name := parameterAtFault(address); name != "" {
			return nil, fmt.Errorf("the PostgreSQL address has a value for %s that is not valid: correct it or leave it out", name)
		}
		return nil, errors.New("the PostgreSQL address or one of its parameters is not valid: " + hint)
	}
	// Doctrine's own parameters, which the server would refuse, let a DATABASE_URL be shared.
	delete(config.ConnConfig.RuntimeParams, "serverVersion")
	delete(config.ConnConfig.RuntimeParams, "charset")
	return config, nil
}

// parameterAtFault names the parameter without which an address would be valid, if there is one.
func parameterAtFault(address string) string {
	for _, at := range regexp.MustCompile(`[?&](([a-z_]+)=[^&@]*)`).FindAllStringSubmatchIndex(address, -1) {
		before, after := address[:at[2]], strings.TrimPrefix(address[at[3]:], "&")
		if _, err := pgxpool.ParseConfig("postgres://" + strings.TrimRight(before+after, "?&")); err == nil && !strings.Contains(after, "@") {
			return address[at[4]:at[5]]
		}
	}
	return ""
}

// pgxConfigOf returns nil if conn belongs to another driver.
func pgxConfigOf(conn *sql.Conn) (config *pgxpool.Config) {
	_ = conn.Raw(func(driver any) (err error) {
		if c, ok := driver.(*stdlib.Conn); ok {
			if config, err = pgxpool.ParseConfig(c.Conn().Config().ConnString()); err == nil {
				config.ConnConfig = c.Conn().Config()
				config.ConnConfig.OnNotification = nil // it points at the connection that was copied
			}
		}
		return err
	})
	return config
}

func (s *server) poolConfig(most int32) *pgxpool.Config {
	config := s.config.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = most, 0, 0
	config.MaxConnIdleTime, config.HealthCheckPeriod = 30*time.Second, 10*time.Second
	config.PingTimeout = time.Second
	// Not in beforeConnect, by when the pool has put in its own two minutes.
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 5*time.Second)
	config.BeforeClose = func(conn *pgx.Conn) {
		if conn.IsClosed() { // by a failed ping; pgx would wait 15 s for the server's goodbye
			_ = conn.PgConn().Conn().Close()
		}
	}
	config.BeforeConnect = s.beforeConnect
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if s.config.AfterConnect != nil {
			if err := s.config.AfterConnect(ctx, conn); err != nil {
				return err
			}
		}
		return s.afterConnect(ctx, conn)
	}
	return config
}

func (s *server) beforeConnect(ctx context.Context, config *pgx.ConnConfig) error {
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "messenger")
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.StatementCacheCapacity, config.DescriptionCacheCapacity = 256, 256
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	if s.pooled.Load() {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if s.config.BeforeConnect != nil { // an application's own, as for passwords that rotate
		return s.config.BeforeConnect(ctx, config)
	}
	return nil
}

var errPooled = errors.New("connected through a pooler")

// afterConnect finds out whether there is a pooler. One gives itself away at
// start-up by announcing a process id that is not the server's.
func (s *server) afterConnect(ctx context.Context, conn *pgx.Conn) error {
	if conn.Config().DefaultQueryExecMode == pgx.QueryExecModeCacheDescribe {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, conn.Config().ConnectTimeout)
	defer cancel()
	pinIfDirect := strings.Replace(planning, "@local", "false", 1) + fmt.Sprintf(" WHERE pg_backend_pid() = %d", conn.PgConn().PID())
	tag, err := conn.Exec(ctx, pinIfDirect, pgx.QueryExecModeSimpleProtocol)
	if err == nil && tag.RowsAffected() == 0 {
		s.pooled.Store(true)
		return errPooled
	}
	return err
}

func (p *postgres) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	pool, err := p.pool()
	if err != nil {
		return nil, err
	}
	ctx, cancel := p.bound(ctx, 0)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if errors.Is(err, errPooled) {
		conn, err = pool.Acquire(ctx)
	}
	return conn, p.explain(err)
}

// release leaves a broken connection to close by itself. Over a silent network that
// takes 15 s, in which it would keep its place in the pool. The pool drops one
// that an error left inside a transaction.
func release(conn *pgxpool.Conn) {
	if conn.Conn().IsClosed() {
		conn.Hijack()
		return
	}
	conn.Release()
}

func (s *server) String() string {
	c := s.config.ConnConfig
	return fmt.Sprintf("PostgreSQL at %s/%s", net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))), c.Database)
}
