package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/messenger/messenger/supervisor"
)

// stopSignals returns a context that the first SIGINT or SIGTERM ends, and one
// that the second ends. It listens for the rest of the process's life, so that
// no later signal cuts the tidying up short. link is nil outside a supervisor.
func stopSignals(parent context.Context, link *supervisor.Link) (stopping, hurrying context.Context) {
	hurrying, hurry := context.WithCancel(context.WithoutCancel(parent))
	stopping, stop := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer hurry()
		<-signals
		link.Signalled()
		stop()
		awaitSecondSignal(signals, link != nil)
	}()
	return stopping, hurrying
}

// echo is how soon a signal is only a copy of the first. timeout(1) sends one
// to its child and then one to their process group.
const echo = 100 * time.Millisecond

func awaitSecondSignal(signals <-chan os.Signal, supervised bool) {
	first := time.Now()
	for again := range signals {
		passedOn := supervised && again == syscall.SIGTERM // a supervisor repeats what the whole service got
		if !passedOn && time.Since(first) >= echo {
			return
		}
	}
}
