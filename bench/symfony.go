package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
)

const shopConsole = "../tests/symfony/shop/bin/console"

var timesAsFast = unit{suffix: "x", decimals: 1}

// drainSymfony has one PHP worker, and then one of ours, drain a table that PHP
// has set up and filled. PHP gets the shorter backlog, on which it is faster.
var drainSymfony = workload{
	name:  "symfony",
	needs: onPostgres | consuming,
	only:  onlyOurs,
	metrics: []metric{
		{title: "Symfony's table, JSON: one PHP worker", unit: perSecond},
		{title: "Symfony's table, JSON", unit: perSecond},
		{title: "Symfony's table, JSON: against PHP", unit: timesAsFast, bound: 20},
		{title: "Symfony's table, PHP's format: one PHP worker", unit: perSecond},
		{title: "Symfony's table, PHP's format", unit: perSecond},
		{title: "Symfony's table, PHP's format: against PHP", unit: timesAsFast, bound: 20},
	},
	run: func(t *trial) (values []float64) {
		for _, name := range []string{"json", "native"} {
			php, ours := t.drainShop(name, t.scaled(2000), t.consumeInPHP), t.drainShop(name, t.scaled(50_000), t.consumeShop)
			values = append(values, php, ours, ours/php)
		}
		return values
	},
}

// A shopQueue is one of the PHP application's transports, with count messages.
type shopQueue struct {
	dsn, name string
	count     int
}

func (t *trial) drainShop(name string, count int, consume func(shopQueue)) (perSecond float64) {
	defer t.scope()()
	q := shopQueue{t.database(), name, count}
	t.console(q.dsn, "shop:send", name, "--orders=1")
	// The copies are dated as if PHP had sent a thousand a second.
	t.execute(q.dsn, fmt.Sprintf(`
		INSERT INTO messenger_messages (body, headers, queue_name, created_at, available_at)
		SELECT body, headers, queue_name, sent, sent
		FROM messenger_messages, generate_series(2, %[1]d) AS n, date_trunc('second', created_at - (%[1]d - n) * interval '1 ms') AS sent`, count))
	t.analyze(q.dsn)
	t.checkpoint(q.dsn)
	start := time.Now()
	consume(q)
	elapsed := time.Since(start)
	t.expectNumber(q.dsn, countMessages, 0)
	return float64(count) / elapsed.Seconds()
}

func (t *trial) consumeInPHP(q shopQueue) {
	t.console(q.dsn, "messenger:consume", q.name, "--limit="+strconv.Itoa(q.count))
}

func (t *trial) console(dsn string, args ...string) {
	t.step(func() error {
		cmd := exec.CommandContext(t.ctx, "php", append([]string{shopConsole}, args...)...)
		cmd.Env = append(os.Environ(), "DATABASE_URL="+dsn)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("php %s (.ci/run installs what it needs): %w\n%s", args[0], err, output)
		}
		return nil
	})
}

type shopOrder struct {
	Number int       `json:"number"`
	Tags   []string  `json:"tags"`
	Note   string    `json:"note"`
	Placed time.Time `json:"placed"`
}

func (shopOrder) MessageType() string { return `App\Message\Order` }

func (t *trial) consumeShop(q shopQueue) {
	t.step(func() error {
		queueName := map[string]string{"json": "json", "native": "default"}[q.name]
		a, err := app.New(t.ctx, &config.Config{Database: q.dsn, Schema: "worker", Transports: []config.Transport{
			{Name: queueName, DSN: "doctrine://default", Options: map[string]string{"url": q.dsn}},
		}}, app.WithLogger(quietLogger()))
		if err != nil {
			return err
		}
		defer a.Close()
		messenger.Handle(a.Bus, func(context.Context, shopOrder) error { return nil })
		_, err = a.Consume(t.ctx, nil, app.Limit(q.count))
		return err
	})
}
