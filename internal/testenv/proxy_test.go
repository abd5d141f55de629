package testenv_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/messenger/messenger/internal/testenv"
)

func TestProxyCutsAndRefuses(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.Database(t))
	conn := connect(t, proxy.DSN())

	proxy.Refuse()
	_, err := pgx.Connect(t.Context(), proxy.DSN())
	equal(t, err != nil, true)
	must(t, conn.Ping(t.Context()))

	proxy.Cut()
	equal(t, conn.Ping(t.Context()) != nil, true)

	proxy.Resume()
	equal(t, query(t, proxy.DSN(), "SELECT 1"), "1")
}

func TestStalledConnectionsAreSilentUntilResumed(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.Database(t))
	conn := connect(t, proxy.DSN())

	proxy.StallOpen()
	answered := make(chan error, 1)
	go func() { answered <- conn.Ping(t.Context()) }()
	equal(t, query(t, proxy.DSN(), "SELECT 1"), "1")

	proxy.Stall()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := pgx.Connect(ctx, proxy.DSN())
	equal(t, errors.Is(err, context.DeadlineExceeded), true)
	equal(t, len(answered), 0)

	proxy.Resume()
	must(t, <-answered)
}

func TestProxyDelaysEachDirection(t *testing.T) {
	t.Parallel()
	const oneWay = 50 * time.Millisecond
	proxy := testenv.NewProxy(t, testenv.Database(t))
	conn := connect(t, proxy.DSN())
	proxy.Delay(oneWay)

	start := time.Now()
	results, err := conn.PgConn().Exec(t.Context(), "SELECT repeat('x', 1 << 20)").ReadAll()
	must(t, err)
	equal(t, len(results[0].Rows[0][0]), 1<<20)
	equal(t, time.Since(start) >= 2*oneWay, true)
}

func TestProxyLosesOneReplyAfterTheCommit(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.Database(t))
	execute(t, proxy.DSN(), "CREATE TABLE orders (id int)")
	cut := proxy.CutBeforeReply(func(request []byte) bool { return bytes.Contains(request, []byte("INSERT")) })

	_, err := connect(t, proxy.DSN()).Exec(t.Context(), "INSERT INTO orders VALUES (1)")
	equal(t, err != nil, true)
	<-cut

	execute(t, proxy.DSN(), "INSERT INTO orders VALUES (2)")
	equal(t, query(t, proxy.DSN(), "SELECT sum(id) FROM orders"), "3")
}
