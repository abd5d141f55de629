package supervisor

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// A notifier tells systemd how the loop is doing. Outside systemd it has no effect.
type notifier struct {
	log      *slog.Logger
	outbox   chan string // so that a full socket cannot stall the loop
	watchdog time.Duration

	announced bool
	pingedAt  time.Time
	line      string
}

func newNotifier(log *slog.Logger) *notifier {
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("ignoring systemd's watchdog", "error", err)
	}
	return &notifier{log: log, outbox: make(chan string, 256), watchdog: watchdog}
}

// update is called on each turn of the loop, so a stuck loop starves the watchdog.
func (n *notifier) update(now time.Time, line string) {
	if !n.announced {
		n.announced = true
		n.send(daemon.SdNotifyReady)
	}
	if n.watchdog > 0 && now.Sub(n.pingedAt) >= n.watchdog/4 {
		n.pingedAt = now
		n.send(daemon.SdNotifyWatchdog)
	}
	// A line can wait for a later turn, which keeps room for what cannot.
	if line != n.line && len(n.outbox) < cap(n.outbox)/2 {
		n.line = line
		n.send("STATUS=" + line)
	}
}

func (n *notifier) reloading() {
	n.send(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
}

// stopping asks for the time that stopping may take, as the unit's own timeout
// does not follow an edit of the config's grace.
func (n *notifier) stopping(within time.Duration) {
	n.announced = true // too late to be ready
	n.send(fmt.Sprintf("%s\nEXTEND_TIMEOUT_USEC=%d", daemon.SdNotifyStopping, within.Microseconds()))
}

func (n *notifier) send(state string) {
	select {
	case n.outbox <- state:
	default:
	}
}

func (n *notifier) close() { close(n.outbox) }

func (n *notifier) deliver() {
	failing := false
	for state := range n.outbox {
		_, err := daemon.SdNotify(false, state)
		if err != nil && !failing {
			n.log.Warn("cannot notify systemd", "error", err)
		}
		failing = err != nil
	}
}
