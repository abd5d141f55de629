package sqlqueue

import (
	"context"
	"strings"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// Alerts starts the names of the queues that carry alerts, and is the pool of
// the leases that take from them. [Store.Queues] and [Store.Workers] leave both out.
const Alerts = "messenger:alerts:"

func isForAlerts(queue string) bool { return strings.HasPrefix(queue, Alerts) }

// An AlertState is what someone has been told of one subject.
type AlertState struct {
	Name string
	Told string    // empty at first
	Now  time.Time // by the database's clock, when this was read

	version int64
}

var (
	readAlertState = &statement{SQL: `
		SELECT coalesce(max(version), 0), coalesce(max(told), ''), seconds(now()) FROM messenger_alerts WHERE name = @name`}

	swapAlertState = &statement{SQL: `
		INSERT INTO messenger_alerts AS a (name, version, told) VALUES (@name, @version::bigint + 1, @told)
		ON CONFLICT (name) DO UPDATE SET version = excluded.version, told = excluded.told WHERE a.version = @version::bigint`}

	alertIsDue = &statement{SQL: `
		SELECT queue_name FROM messenger_messages WHERE ` + inDueRows + ` AND available_at <= now() AND token IS NULL
		ORDER BY available_at, id LIMIT 1`}

	waitingAlerts = &statement{SQL: `
		SELECT queue_name, count(*), min(id), seconds(now()) - seconds(min(created_at)), max(last_error)
		FROM messenger_messages WHERE queue_name >= @prefix AND queue_name < @beyond AND NOT parked GROUP BY queue_name`}

	// countDeaths needs one statement, so that its three counts share a snapshot.
	countDeaths = &statement{SQL: `
		SELECT type, last_error, max(id),
		       count(*) FILTER (WHERE available_at > to_timestamp(@seen)),
		       count(*) FILTER (WHERE available_at <= to_timestamp(@seen)),
		       count(*) FILTER (WHERE available_at > to_timestamp(@recent))
		FROM messenger_messages
		WHERE queue_name = ANY(@queues) AND NOT parked AND available_at > to_timestamp(@from) AND available_at <= to_timestamp(@to)
		GROUP BY type, last_error`}
)

// ReadAlertState returns the state of a subject, which need not have one yet.
func (s *Store) ReadAlertState(ctx context.Context, name string) (AlertState, error) {
	state, now := AlertState{Name: name}, 0.0
	err := s.read(ctx, readAlertState.With(args{"name": name}).Into(&state.version, &state.Told, &now))
	state.Now = sqldb.Time(now)
	return state, err
}

// RaiseAlerts stores state together with the messages, if any, unless another
// caller has stored it since it was read.
func (s *Store) RaiseAlerts(ctx context.Context, state AlertState, messages ...transport.Message) error {
	swap := swapAlertState.With(args{"name": state.Name, "version": state.version, "told": state.Told})
	return s.db.Transact(ctx, func(tx sqldb.Runner) error {
		var won int64
		if err := tx.Run(ctx, boundIdle.With(nil), swap.Count(&won)); err != nil || won == 0 || len(messages) == 0 {
			return err
		}
		_, err := ownTx{tx}.Send(ctx, messages)
		return err
	})
}

// DueAlerts returns those of the queues that have a message which is due, and which nobody holds.
func (s *Store) DueAlerts(ctx context.Context, queues []string) (due []string, err error) {
	err = s.read(ctx, column(queues, func(queue *string) step {
		return alertIsDue.With(args{"queue": *queue}).Each(sqldb.Collect(&due))
	})...)
	return due, err
}

// An AlertBacklog is the alerts that one destination has yet to take.
type AlertBacklog struct {
	Destination  string
	Count, First int64
	Waited       time.Duration // by the first
	Error        string        // of one of them, if any has failed
}

// AlertBacklogs lists the destinations that have alerts waiting.
func (s *Store) AlertBacklogs(ctx context.Context) (backlogs []AlertBacklog, err error) {
	err = s.read(ctx, waitingAlerts.With(args{"prefix": Alerts, "beyond": Alerts + "~"}).Each(func(row sqldb.Row) error {
		var (
			b      AlertBacklog
			waited float64
		)
		err := row.Scan(&b.Destination, &b.Count, &b.First, &waited, &b.Error)
		b.Destination, b.Waited = strings.TrimPrefix(b.Destination, Alerts), sqldb.Duration(waited)
		backlogs = append(backlogs, b)
		return err
	}))
	return backlogs, err
}

// A DeathSpan is the times after From and up to To, with two marks in between.
type DeathSpan struct{ From, Seen, Recent, To time.Time }

// Deaths counts the dead letters with one type and error that died within a [DeathSpan].
type Deaths struct {
	Type, Error string
	LastID      int64

	AfterSeen, UpToSeen, AfterRecent int64
}

// CountDeaths calls each for the groups of dead letters in some failure queues. It must be quick.
func (s *Store) CountDeaths(ctx context.Context, queues []string, span DeathSpan, each func(Deaths)) error {
	a := args{
		"queues": queues,
		"from":   sqldb.Seconds(span.From), "seen": sqldb.Seconds(span.Seen), "recent": sqldb.Seconds(span.Recent), "to": sqldb.Seconds(span.To),
	}
	return s.read(ctx, countDeaths.With(a).Each(func(row sqldb.Row) error {
		var d Deaths
		err := row.Scan(&d.Type, &d.Error, &d.LastID, &d.AfterSeen, &d.UpToSeen, &d.AfterRecent)
		each(d)
		return err
	}))
}
