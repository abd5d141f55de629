package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const (
	// veryLong is when a running message or a blocked key is worth a look.
	veryLong = 15 * time.Minute
	// mostAlike bounds the findings of one check on one transport or worker.
	mostAlike = 3
)

func (x *exam) count(ctx context.Context) (err error) {
	x.stats, err = x.ops.Stats(ctx)
	if err == nil { // a store that is for other software alone has an error, but no fault
		x.stats.Transports = slices.DeleteFunc(x.stats.Transports, func(t *ops.TransportStats) bool { return t.Error != "" })
	}
	if each, ok := errors.AsType[joined](err); ok {
		for _, err := range each.Unwrap() {
			x.failed(err)
		}
		return nil
	}
	return err
}

type joined interface {
	error
	Unwrap() []error
}

func (x *exam) checkTransports(context.Context) error {
	for _, t := range x.stats.Transports {
		switch waiting := t.Count + t.Delayed + t.Blocked; {
		case t.Neglect != nil:
			x.add(fromSentence(faultIf(t.Count > 0), string(t.Neglect.Kind), t.Neglect.Note, "start a worker for it"))
		case t.Failure && waiting > 0:
			x.report(Advice, "dead_letters", fmt.Sprintf("%s holds dead letters: %d", t.Name, waiting),
				"see why with `worker failed show --stats`, then retry or remove them")
		case t.Paused:
			x.report(Advice, "paused", fmt.Sprintf("%s is paused, with %d waiting", t.Name, waiting), fmt.Sprintf("run `worker resume %s`", t.Name))
		}
	}
	return nil
}

// checkPlan finds the transports that would be neglected if they got a message.
func (x *exam) checkPlan(context.Context) error {
	for _, t := range x.stats.Transports {
		consumed := slices.Contains(x.plan.Consumed, t.Name) || t.Running > 0 || t.Workers != nil && *t.Workers > 0
		if len(x.plan.Consumed) > 0 && !consumed && !t.Failure && !t.Unconfigured && t.Neglect == nil && t.Error == "" {
			x.report(Advice, string(ops.Unconsumed), "no pool consumes "+t.Name, "list it under a pool's consume, unless another program does that work")
		}
	}
	return nil
}

func (x *exam) checkFleet(ctx context.Context) error {
	fleet, err := x.ops.Workers(ctx)
	for _, w := range fleet.Workers {
		x.checkWorker(w)
	}
	for _, s := range fleet.Supervisors {
		if !s.Silent {
			x.checkSupervisor(s)
		}
	}
	return err
}

func (x *exam) checkWorker(w ops.Worker) {
	if w.Silent {
		x.report(Advice, "silent_worker", fmt.Sprintf("worker %d on %s has stopped renewing its lease", w.PID, w.Host),
			"see if it is dead, frozen or cut off; any running worker or supervisor frees its messages")
		return
	}
	for _, m := range w.Running[:min(len(w.Running), mostAlike)] {
		if m.For.Duration() >= veryLong {
			x.report(Advice, "long_running",
				fmt.Sprintf("message %d (%s) has been running for %s in worker %d on %s", m.ID, m.Type, human.Duration(m.For.Duration()), w.PID, w.Host),
				fmt.Sprintf("if it is stuck, run `worker cancel %d`, and give its handler a shorter timeout", m.ID))
		}
	}
}

func (x *exam) checkSupervisor(s ops.Supervisor) {
	status := s.Status()
	for _, p := range status.Pools {
		if p.CrashLoop && p.LastExit != nil {
			x.report(Fault, "crash_loop", fmt.Sprintf("the pool %s on %s keeps crashing: %s", p.Name, s.Host, p.LastExit.Cause),
				"read the supervisor's log on that host")
		}
	}
	if status.ReloadError != "" {
		x.report(Advice, "reload", fmt.Sprintf("the supervisor on %s refused a reload, and keeps its old config: %s", s.Host, status.ReloadError),
			"run `worker check` there, correct the config and reload")
	}
}

// liveQueues returns the transports in the database that pass a test, without the failure transports.
func (x *exam) liveQueues(test func(*ops.TransportStats) bool) (transports []*messenger.Transport) {
	for _, counted := range x.stats.Transports {
		if t, ok := x.bus.Transport(counted.Name); ok && t.Store == x.store && !counted.Failure && test(counted) {
			transports = append(transports, t)
		}
	}
	return transports
}

func (x *exam) checkKeys(ctx context.Context) error {
	for _, t := range x.liveQueues(func(t *ops.TransportStats) bool { return t.Blocked > 0 && !t.Paused && t.Neglect == nil }) {
		keys, err := x.store.BlockedKeys(ctx, t.Queue, veryLong, mostAlike)
		if err != nil {
			return err
		}
		for _, k := range keys {
			x.report(Advice, "blocked_key",
				fmt.Sprintf("the key %q of %s has been blocked for %s, with %d waiting for message %d", k.Key, t.Name, human.Duration(k.Waited), k.Blocked, k.Head),
				fmt.Sprintf("see why with `worker show %d`; `worker cancel %[1]d` removes it and lets the next go", k.Head))
		}
	}
	return nil
}

func (x *exam) checkTypes(ctx context.Context) error {
	for _, t := range x.liveQueues(func(t *ops.TransportStats) bool { return t.Count+t.Delayed > 0 }) {
		types, err := x.store.SampleTypes(ctx, t.Queue, messenger.ErrNoHandler.Error())
		if err != nil {
			return err
		}
		types = slices.DeleteFunc(types, func(c sqlqueue.TypeCount) bool { return c.Failed == 0 && x.bus.Handles(c.Type) })
		for _, c := range types[:min(len(types), mostAlike)] {
			x.add(x.describeType(t.Name, c))
		}
	}
	return nil
}

// describeType is sure of a fault only if this program is the worker, or the worker has said so.
func (x *exam) describeType(transport string, c sqlqueue.TypeCount) Finding {
	const check, remedy = "no_handler", "add a handler for it, or correct its producer's type"
	refused := fmt.Sprintf("the workers of %s have no handler for the type %q, which has %d waiting for a retry", transport, c.Type, c.Failed)
	switch {
	case c.Failed > 0 && x.bus.Handles(c.Type):
		return Finding{Advice, check, refused, "this program has one: if the workers are older, replace them with `worker stop-workers`"}
	case c.Failed > 0:
		return Finding{Fault, check, refused, remedy}
	}
	isTheWorker := len(x.bus.Handlers()) > 0 && slices.Contains(x.plan.Consumed, transport)
	return Finding{
		faultIf(isTheWorker), check, fmt.Sprintf("this program has no handler for the type %q, which has %d waiting in %s", c.Type, c.Count, transport),
		remedy + ", unless another program handles it",
	}
}
