package sqlqueue

import (
	"context"
	"time"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// Only refilled_at decides who starts, so the limit is exact whenever callers
// come back. The other columns spread them out: were all told the next start, a
// backlog of n would come back n²/2 times. So the first to be refused is told the
// next start, and each after it a place of its own at the end of the line.
const (
	keyNextStart = `(refilled_at + @ahead::float8)`
	keyMayStart  = keyNextStart + ` <= seconds(now())`
	keyIsFirst   = `standby_at < ` + keyNextStart
	keyEndOfLine = `greatest(booked_until, ` + keyNextStart + `) + @gap::float8`
)

var (
	// lockKeyRate is a step of its own, so that the next reads the clock after any wait.
	lockKeyRate = &statement{SQL: `
		INSERT INTO messenger_rates (digest) VALUES (@digest) ON CONFLICT (digest) DO UPDATE SET wait = 0`}

	takeKeyStart = &statement{SQL: `
		UPDATE messenger_rates SET
			refilled_at = CASE WHEN ` + keyMayStart + ` THEN greatest(refilled_at, seconds(now())) + @gap::float8 ELSE refilled_at END,
			standby_at = CASE WHEN ` + keyMayStart + ` THEN standby_at ELSE ` + keyNextStart + ` END,
			booked_until = CASE WHEN ` + keyMayStart + ` OR ` + keyIsFirst + ` THEN booked_until ELSE ` + keyEndOfLine + ` END,
			wait = CASE WHEN ` + keyMayStart + ` THEN seconds(now()) WHEN ` + keyIsFirst + ` THEN ` + keyNextStart + `
			            ELSE ` + keyEndOfLine + ` END - seconds(now())
		WHERE digest = @digest
		RETURNING wait`}
)

// TakeStart takes one start from a key's rate, which all hosts share. If none
// is left it takes nothing, and returns how long to wait before asking again.
func (s *Store) TakeStart(ctx context.Context, key string, rate Rate) (wait time.Duration, err error) {
	if rate.Limit == 0 {
		return 0, nil
	}
	var seconds float64
	a := args{"digest": digest(key), "gap": rate.gap(), "ahead": rate.nextStart(0)}
	err = s.run(ctx, lockKeyRate.With(a), takeKeyStart.With(a).Into(&seconds))
	return sqldb.Duration(seconds), err
}
