package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/messenger/messenger/internal/human"
)

const (
	// A busy process claims, settles, renews and listens at once, and its upkeep and dispatches come on top.
	leastConnections, busyConnections = 4, 6
	spareConnections                  = 3

	largeWAL, hugeWAL = 256 << 20, 4 << 30

	wakeUpPatience = 3 * time.Second
)

func (x *exam) checkServer(context.Context) error {
	s := x.server
	if s.ReadOnly {
		x.report(Fault, "connection", fmt.Sprintf("%s is read-only, as a standby is", x.store),
			"give the primary's address as database, or turn default_transaction_read_only off")
	}
	if len(s.Denied) > 0 {
		x.report(Fault, "schema", fmt.Sprintf("the user %s may not read and write %s", s.User, strings.Join(s.Denied, ", ")),
			"grant it SELECT, INSERT, UPDATE and DELETE on them")
	}
	if s.Newer {
		x.report(Advice, "schema", "a later release has migrated the tables", "upgrade this binary too")
	}
	for _, setting := range s.Unsafe {
		x.report(Advice, "durability", fmt.Sprintf("PostgreSQL has %s off, so a power cut can lose accepted messages", setting),
			fmt.Sprintf("set %s = on", setting))
	}
	if s.WAL >= largeWAL {
		x.report(faultIf(s.WAL >= hugeWAL), "wal_size", fmt.Sprintf("the WAL of %s has grown to %s", x.store, human.Size(s.WAL)),
			"end the program that keeps a transaction open on the file, such as a sqlite3 shell or a backup")
	}
	if !x.store.IsSQLite() && !s.Pooled { // a pooler's limits are its own, and it makes clients wait
		x.checkConnections()
	}
	return nil
}

func (x *exam) checkConnections() {
	const remedy = "raise max_connections or the role's or database's CONNECTION LIMIT, run fewer processes with more concurrency, or use PgBouncer"
	switch processes, room := x.plan.Processes, x.server.Connections; {
	case processes > 0 && processes*busyConnections > room:
		x.report(faultIf(processes*leastConnections > room), "connections",
			fmt.Sprintf("the pools' %d processes need %d to %d connections, and PostgreSQL has room for %d",
				processes, processes*leastConnections, processes*busyConnections, max(room, 0)), remedy)
	case x.server.Free < spareConnections:
		x.report(Advice, "connections", fmt.Sprintf("PostgreSQL has only %d connections left", max(x.server.Free, 0)), remedy)
	}
}

func (x *exam) checkWakeUps(ctx context.Context) error {
	const check, effect = "wake_ups", ", so a message starts only at the next poll"
	if x.server.Pooled {
		x.report(Advice, check, "a pooler such as PgBouncer passes on no wake-ups"+effect,
			"nothing is lost; to start sooner, lower the pools' sleep or connect the workers directly")
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, wakeUpPatience)
	defer cancel()
	if x.server.ReadOnly || x.store.HearsWakeUps(brief) || ctx.Err() != nil {
		return ctx.Err()
	}
	remedy := "look for a proxy that drops LISTEN and NOTIFY, or a server with no connection to spare"
	if x.store.IsSQLite() {
		remedy = "keep the database on a local disk, let this user write its -lock file, and check fs.inotify.max_user_instances"
	}
	x.report(Fault, check, "wake-ups do not arrive"+effect, remedy)
	return nil
}

// A diagnoser is a store that knows its own weak settings, each as "cause; next step".
type diagnoser interface {
	Diagnose(ctx context.Context) ([]string, error)
}

func (x *exam) checkBrokers(ctx context.Context) error {
	asked := map[diagnoser]bool{}
	for _, t := range x.bus.Transports() {
		store, ok := t.Store.(diagnoser)
		if counted := x.stats.Transports.Named(t.Name); !ok || asked[store] || counted == nil || counted.Error != "" {
			continue
		}
		asked[store] = true
		sentences, err := store.Diagnose(ctx)
		if err != nil {
			x.failed(err)
		}
		for _, sentence := range sentences {
			x.add(fromSentence(Advice, "broker", sentence, "see the broker's manual"))
		}
	}
	return nil
}
