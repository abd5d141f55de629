package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/internal/units"
	"github.com/messenger/messenger/supervisor"
)

// staleBeat is how long the consumer's loop may be silent before the supervisor hears nothing either.
const staleBeat = 5 * time.Second

type consumeFlags struct {
	all, stopWhenEmpty               bool
	concurrency, limit, failureLimit int
	memoryLimit                      int64
	timeLimit, sleep                 time.Duration
}

func consumeCommand(e *env) *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume [TRANSPORT...]",
		Short: "Handle messages in this process",
		Long: "Handle the messages of these transports. A later one gets a turn only when the earlier ones\n" +
			"have nothing due, unless they have weights. At a limit, running handlers finish and the exit status is 0.",
		Example: "  worker consume high async --time-limit 1h --memory-limit 128M\n  worker consume high:3 low:1 --concurrency 8",
		RunE: func(cmd *cobra.Command, transports []string) error {
			if f.all && len(transports) > 0 {
				return errors.New("--all takes every transport in the config's order; give it or names, not both")
			}
			link, err := supervisor.Attach()
			if err != nil {
				return err
			}
			if err = e.consume(cmd.Context(), link, transports, &f); err != nil {
				link.Exiting(err.Error())
			}
			return errors.Join(err, link.Close())
		},
	}
	flags := cmd.Flags()
	flags.VarP(positiveFlag(&f.limit, units.ParseCount), "limit", "l", "stop after `N` messages")
	flags.VarP(positiveFlag(&f.failureLimit, units.ParseCount), "failure-limit", "f", "stop after `N` failures")
	flags.VarP(positiveFlag(&f.memoryLimit, units.ParseSize), "memory-limit", "m", "stop past this resident `SIZE`, such as 128M")
	flags.VarP(positiveFlag(&f.timeLimit, units.ParseSeconds), "time-limit", "t", "stop after this `TIME`, such as 3600 or 1h")
	flags.Var(positiveFlag(&f.concurrency, parseConcurrency), "concurrency", "run `N` handlers at once (default 1)")
	flags.Var(positiveFlag(&f.sleep, units.ParseSeconds), "sleep", "the `SECONDS` between polls (default 0.1)")
	flags.BoolVar(&f.all, "all", false, "consume every transport but the failure transport")
	flags.BoolVar(&f.stopWhenEmpty, "stop-when-empty", false, "stop once nothing is due or running")
	return cmd
}

func parseConcurrency(text string) (int, error) {
	const most = 100_000
	n, err := units.ParseCount(text)
	if n > most {
		return 0, fmt.Errorf("the limit is %d; give less, and run more processes", most)
	}
	return n, err
}

// consume serves a supervisor's worker, and with a nil link one that runs alone.
func (e *env) consume(ctx context.Context, link *supervisor.Link, transports []string, f *consumeFlags) (err error) {
	ctx, hurrying := stopSignals(ctx, link)
	a, err := e.openWorker(ctx, link)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	if f.all {
		transports = a.Consumable()
	}
	if _, err := a.Consumed(transports); err != nil {
		return err
	}
	if link == nil && a.NeedsDatabase() { // someone is watching, or will restart us
		if err := a.Store.Ready(ctx); err != nil {
			return unlessStopped(ctx, err)
		}
	}
	result, err := a.Consume(ctx, transports, f.apply, app.Stoppable(), e.asProcess(link, hurrying.Done()), supervisedBy(link))
	link.Exiting(string(result.Reason))
	return err
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (e *env) openWorker(ctx context.Context, link *supervisor.Link) (*app.App, error) {
	load := e.loadConfig
	if link != nil {
		load = func() (*config.Config, error) { return config.FromSnapshot(link.Payload) }
		e.log = e.log.With("pool", link.Pool, "pid", os.Getpid())
	}
	c, err := load()
	if err != nil {
		return nil, err
	}
	return e.open(ctx, c, create|handle)
}

func (f *consumeFlags) apply(o *consumer.Options) {
	o.Concurrency, o.Sleep, o.StopWhenEmpty = f.concurrency, f.sleep, f.stopWhenEmpty
	o.Limit, o.FailureLimit, o.MemoryLimit, o.TimeLimit = f.limit, f.failureLimit, f.memoryLimit, f.timeLimit
}

// asProcess allows what only a consumer that has the process to itself may do.
func (e *env) asProcess(link *supervisor.Link, hurry <-chan struct{}) app.ConsumeOption {
	return func(o *consumer.Options) {
		o.Hurry = hurry
		o.Hooks.Abandon = func(reason string) {
			link.Note(app.Blameless)
			link.Exiting(reason)
			printError(e.stderr, errors.Join(fmt.Errorf("%s; make it return when its context ends", reason), link.Close()))
			os.Exit(1)
		}
	}
}

func supervisedBy(link *supervisor.Link) app.ConsumeOption {
	return func(o *consumer.Options) {
		if link == nil {
			return
		}
		o.Worker.ID, o.Worker.Pool = link.ID, link.Pool
		o.TimeLimit, o.Retire = link.TimeLimit, link.Retired()
		o.Hooks.Draining, o.Hooks.Trouble = link.Draining, link.Trouble

		var lastBeat atomic.Pointer[time.Time]
		o.Hooks.Heartbeat = func() { lastBeat.Store(new(time.Now())) }
		o.Hooks.Started = func() {
			lastBeat.Store(new(time.Now()))
			link.Probe(func() bool { return time.Since(*lastBeat.Load()) < staleBeat })
			link.Ready()
		}
	}
}
