package sqldb

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/messenger/messenger/internal/clock"
)

// quiet is how long a listener hears nothing before it checks that its
// connection is not half open.
const quiet = 3 * time.Second

var notify = &Statement{Postgres: `SELECT pg_notify(@channel, payload) FROM unnest(@payloads::text[]) AS payload`}

// NotifyStep is [DB.Notify] as part of a transaction. SQLite skips it.
func NotifyStep(channel string, payloads []string) Step {
	return notify.With(Args{"channel": channel, "payloads": payloads})
}

func (p *postgres) Notify(ctx context.Context, channel string, payloads []string) error {
	return p.Run(ctx, NotifyStep(channel, payloads))
}

func (p *postgres) Listen(ctx context.Context, channel string, heard func(string)) {
	for {
		err := p.listen(ctx, channel, heard)
		if errors.Is(err, errPooled) {
			p.log.Debug("a pooler passes on no wake-ups, so this worker only polls")
			<-ctx.Done()
		}
		if !clock.Sleep(ctx, 500*time.Millisecond) {
			return
		}
		p.log.Debug("not listening for wake-ups; polling goes on", "error", err)
	}
}

func (p *postgres) listen(ctx context.Context, channel string, heard func(string)) error {
	pooled, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	if p.pooled.Load() {
		pooled.Release()
		return errPooled
	}
	conn := pooled.Hijack()
	within := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, quiet)
		defer cancel()
		return call(ctx)
	}
	defer func() { _ = within(conn.Close) }()

	subscribe := func(ctx context.Context) error {
		_, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize())
		return err
	}
	receive := func(ctx context.Context) error {
		notification, err := conn.WaitForNotification(ctx)
		if err == nil {
			heard(notification.Payload)
		}
		return err
	}
	if err = within(subscribe); err == nil {
		heard("")
	}
	for err == nil {
		if err = within(receive); errors.Is(err, context.DeadlineExceeded) {
			err = within(subscribe) // as good as a ping, and it keeps the connection recognisable in pg_stat_activity
		}
	}
	return err
}
