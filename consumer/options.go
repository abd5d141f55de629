package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"time"

	"github.com/messenger/messenger/transport"
)

// Defaults for [Options].
const (
	DefaultSleep = 100 * time.Millisecond
	DefaultGrace = 30 * time.Second
)

// Options say what a worker consumes and when it stops. Only Transports is
// required, and a limit of zero is none.
type Options struct {
	// Transports are consumed in strict priority order, unless one has a weight.
	Transports []Transport
	// Concurrency is how many handlers may run at once. It defaults to 1.
	Concurrency int
	// Sleep is the time between polls.
	Sleep time.Duration

	Limit        int // messages received
	FailureLimit int
	TimeLimit    time.Duration
	MemoryLimit  int64 // bytes, as Memory counts them
	// Memory measures the process's resident bytes. It may be called from any goroutine.
	Memory func() int64
	// StopWhenEmpty stops the worker once nothing is due or running.
	StopWhenEmpty bool
	// Retire stops the worker when it is closed, however long its handlers take.
	Retire <-chan struct{}
	// Grace is how long handlers may run on once the context has ended. A
	// negative one cancels them at once.
	Grace time.Duration
	// Hurry ends the grace when it is closed, as for a second signal.
	Hurry <-chan struct{}

	// Worker is how the stores know this worker. Run fills in Queues, Handles
	// and the status, and the ID, Host and PID if they are zero.
	Worker transport.Worker
	// Home gets a lease even if none of its queues is consumed, so that
	// operators can see and stop the worker through it.
	Home transport.Store

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	Hooks  Hooks
}

// A Transport names one of the bus's transports.
type Transport struct {
	Name string
	// Weight is its share of the messages while others have some too. Beside a
	// transport that has a weight, zero means 1.
	Weight int
}

// Hooks keep a supervisor informed. Each is optional, is called from the
// goroutine that called [Run], and must be quick.
type Hooks struct {
	Started func()
	// Heartbeat is called about every second until the worker has stopped.
	Heartbeat func()
	// Draining is called once if a worker with a concurrency over 1 is stopping
	// but still has handlers running, so that another can take its place.
	Draining func()
	// Trouble is told why a store cannot be used, and "" when all can again.
	Trouble func(text string)
	// Abandon must exit the process, which is the only way to be rid of a
	// handler that ignores its context. The messages have been settled by then.
	// Without this hook, the worker logs such a handler and waits for it.
	Abandon func(reason string)
}

func (o *Options) check() error {
	switch {
	case len(o.Transports) == 0:
		return errors.New("there is no transport to consume: name at least one")
	case o.Concurrency < 0, o.Sleep < 0, o.Limit < 0, o.FailureLimit < 0, o.TimeLimit < 0, o.MemoryLimit < 0:
		return errors.New("the concurrency, the sleep and the limits cannot be negative")
	case o.MemoryLimit == 0:
		return nil
	case o.Memory == nil:
		return errors.New("a memory limit needs Options.Memory to measure with")
	}
	if used := o.Memory(); used >= o.MemoryLimit {
		const mib = 1 << 20
		limit, advice := fmt.Sprintf("%.1fM", float64(o.MemoryLimit)/mib), "raise the limit"
		if o.MemoryLimit < mib {
			limit, advice = fmt.Sprintf("%d bytes", o.MemoryLimit), "give it with a unit, such as 128M"
		}
		return fmt.Errorf("the memory limit of %s is below the %.1fM that the worker uses before its first message: %s", limit, float64(used)/mib, advice)
	}
	return nil
}

func (o *Options) fillDefaults() {
	o.Concurrency = cmp.Or(o.Concurrency, 1)
	o.Sleep = cmp.Or(o.Sleep, DefaultSleep)
	o.Grace = max(cmp.Or(o.Grace, DefaultGrace), 0)
	o.Logger = cmp.Or(o.Logger, slog.Default())

	host, _ := os.Hostname() // only a label, so the worker can do without
	o.Worker.Host = cmp.Or(o.Worker.Host, host)
	o.Worker.PID = cmp.Or(o.Worker.PID, os.Getpid())
	o.Worker.ID = cmp.Or(o.Worker.ID, 1+rand.Int64N(1<<53-1)) // exact as a JSON number
}
