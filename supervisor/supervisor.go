// Package supervisor keeps pools of worker processes alive.
//
// It restarts, rolls, scales and stops them, and reports to systemd. It knows
// nothing of their work: the application supplies [Hooks], and each worker
// talks to it through the [Link] that [Attach] returns.
package supervisor

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oklog/run"
)

const (
	// KillMargin is the time after a pool's Grace in which a worker can still
	// put its affairs in order.
	KillMargin = 5 * time.Second

	tick         = 100 * time.Millisecond
	hookTimeout  = time.Minute
	hookPatience = 3 * time.Second
	// cleanUpMargin covers the hooks and the application's own exit after the
	// last worker's, in which its last alerts may take ten seconds.
	cleanUpMargin = 20 * time.Second

	// StopMargin is the most that a stop takes beyond the longest Grace.
	StopMargin = KillMargin + cleanUpMargin
)

// A Supervisor runs pools. Its methods are safe for concurrent use.
type Supervisor struct {
	opts       Options
	log        *slog.Logger
	killMargin time.Duration

	inbox   chan func()
	reloads chan struct{}
	done    chan struct{}
	status  atomic.Pointer[Status]

	hookCtx    context.Context
	background sync.WaitGroup

	// The rest belongs to the loop. Other goroutines reach it through post.
	pools     []*pool
	exits     []Exit
	systemd   *notifier
	stopping  bool
	reloading bool
	reloadErr string
}

// New checks the options and returns a Supervisor that is yet to be run.
func New(opts Options) (*Supervisor, error) {
	if err := checkPools(opts.Pools); err != nil {
		return nil, err
	}
	opts.Unresponsive = cmp.Or(opts.Unresponsive, time.Minute)
	opts.StartTimeout = cmp.Or(opts.StartTimeout, 5*time.Minute)
	s := &Supervisor{
		opts:       opts,
		log:        cmp.Or(opts.Logger, slog.Default()),
		killMargin: KillMargin,
		inbox:      make(chan func(), 64),
		reloads:    make(chan struct{}, 1),
		done:       make(chan struct{}),
	}
	s.adopt(opts.Pools)
	s.publish()
	return s, nil
}

// Run supervises until ctx ends, then stops the workers and returns nil. It
// fails only before starting any. Call it once.
func (s *Supervisor) Run(ctx context.Context) error {
	defer close(s.done)

	var group run.Group
	if len(s.opts.Watch) > 0 {
		w, err := newWatcher(s.opts.Watch, s.opts.WatchIgnore, s.log)
		if err != nil {
			return err
		}
		addHelper(&group, func(ctx context.Context) { w.run(ctx, s.Reload) })
	}
	addHelper(&group, s.measureMemory)
	group.Add(func() error { s.loop(ctx); return nil }, func(error) {})

	hookCtx, cancelHooks := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelHooks()
	s.hookCtx = hookCtx
	s.systemd = newNotifier(s.log)
	s.background.Go(s.systemd.deliver)

	err := group.Run()
	s.systemd.close()
	s.awaitBackground()
	return err
}

// Reload asks Hooks.Reload for new pools and rolls every worker: an old one is
// retired only when a new one is ready. It does not wait.
func (s *Supervisor) Reload() {
	select {
	case s.reloads <- struct{}{}:
	default:
	}
}

// Restart retires the workers of the named pools, or with no names those of
// every pool. Each is replaced when it exits or is draining. It does not wait.
func (s *Supervisor) Restart(pools ...string) {
	s.post(s.done, func() {
		for _, p := range s.pools {
			if len(pools) == 0 || slices.Contains(pools, p.Name) {
				for _, w := range p.workers {
					w.retire("restart requested")
				}
			}
		}
	})
}

// Hurry stops without grace, as on a second signal: it kills the workers, and
// Run returns.
func (s *Supervisor) Hurry() {
	s.post(s.done, func() {
		s.stop()
		for w := range s.workers {
			w.killToStop("killed by a hurried stop")
		}
	})
}

// addHelper runs a helper for as long as the loop, which outlasts Run's context.
func addHelper(group *run.Group, helper func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	group.Add(func() error { helper(ctx); return nil }, func(error) { cancel() })
}

func (s *Supervisor) loop(ctx context.Context) {
	// Foreign workers are signalled when the thread that started them ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	for last := time.Now(); ; {
		now := time.Now()
		if ctx.Err() != nil {
			s.stop()
		}
		// Time in which we were frozen ourselves is no worker's silence.
		s.police(now, min(now.Sub(last), 2*tick))
		last = now
		s.autoscale(now)
		s.reconcile(now)
		s.systemd.update(now, s.publish().Line())
		if s.stopping && s.empty() {
			return
		}
		s.await(ctx, now)
	}
}

// await handles one event, or returns when something may have fallen due.
func (s *Supervisor) await(ctx context.Context, now time.Time) {
	stop, reloads, sleep := ctx.Done(), s.reloads, tick
	if s.stopping {
		stop = nil
	}
	if s.stopping || s.reloading {
		reloads = nil
	}
	for _, p := range s.pools {
		for _, v := range p.vacancies {
			if v.until.After(now) {
				sleep = min(sleep, time.Until(v.until))
			}
		}
	}
	select {
	case event := <-s.inbox:
		event()
	case <-reloads:
		s.reload()
	case <-stop:
	case <-time.After(sleep):
	}
}

// post has the loop run an event, unless the sender is told to give up first.
func (s *Supervisor) post(giveUp <-chan struct{}, event func()) {
	select {
	case s.inbox <- event:
	case <-giveUp:
	}
}

func (s *Supervisor) stop() {
	if s.stopping {
		return
	}
	s.stopping = true
	s.log.Info("stopping workers")
	var longest time.Duration
	for w := range s.workers {
		w.stop(time.Now().Add(w.spec.Grace + s.killMargin))
		longest = max(longest, w.spec.Grace)
	}
	s.systemd.stopping(longest + s.killMargin + cleanUpMargin)
}

func (s *Supervisor) workers(yield func(*worker) bool) {
	for _, p := range s.pools {
		for _, w := range p.workers {
			if !yield(w) {
				return
			}
		}
	}
}

func (s *Supervisor) empty() bool {
	return !slices.ContainsFunc(s.pools, func(p *pool) bool { return len(p.workers) > 0 })
}

// callHook keeps the application's code off the loop.
func (s *Supervisor) callHook(call func(context.Context)) {
	s.background.Go(func() {
		ctx, cancel := context.WithTimeout(s.hookCtx, hookTimeout)
		defer cancel()
		call(ctx)
	})
}

func (s *Supervisor) awaitBackground() {
	finished := make(chan struct{})
	go func() {
		s.background.Wait()
		close(finished)
	}()
	patience := time.After(hookPatience)
	for {
		select {
		case <-s.inbox: // an answer that nobody needs now
		case <-finished:
			return
		case <-patience:
			s.log.Warn("leaving before the clean-up after the workers has finished")
			return
		}
	}
}
