package ops

import (
	"context"
	"slices"
	"strconv"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// Pause stops workers from claiming a transport's messages, until [Ops.Resume].
// It reports whether that is a change.
func (o *Ops) Pause(ctx context.Context, name string) (changed bool, err error) {
	queue, err := o.findQueue(ctx, name)
	if err != nil {
		return false, err
	}
	return o.store.Pause(ctx, queue)
}

// Resume ends a pause, and reports whether there was one.
func (o *Ops) Resume(ctx context.Context, name string) (changed bool, err error) {
	queue, err := o.findQueue(ctx, name)
	if err != nil {
		return false, err
	}
	return o.store.Resume(ctx, queue)
}

func (o *Ops) findQueue(ctx context.Context, name string) (string, error) {
	inUse, paused, err := o.store.Queues(ctx)
	if err != nil {
		return "", err
	}
	return o.queueNamed(name, o.queues(inUse, paused))
}

// Cancelled says what [Ops.Cancel] did.
type Cancelled struct {
	Removed []int64 `json:"removed"`
	// Interrupted are running. Each is removed once its handler has returned.
	Interrupted []int64 `json:"interrupted"`
}

// Cancel removes the messages that are waiting, and interrupts those that are
// running. The error names any that have left; the others are still cancelled,
// since they would not wait for a second try.
func (o *Ops) Cancel(ctx context.Context, ids []int64) (Cancelled, error) {
	found, err := o.store.Find(ctx, ids)
	if err != nil {
		return Cancelled{}, err
	}
	if i := slices.IndexFunc(found, func(m sqlqueue.Summary) bool { return o.isDead(m) && m.State != sqlqueue.Running }); i >= 0 {
		return Cancelled{}, refuse("message %d is a dead letter, so nothing was cancelled; use `worker failed remove %[1]d`", found[i].ID)
	}
	removed, interrupted, err := o.store.Cancel(ctx, slices.DeleteFunc(found, func(m sqlqueue.Summary) bool { return m.State.Kept() }))
	result := Cancelled{Removed: append([]int64{}, removed...), Interrupted: append([]int64{}, interrupted...)}
	slices.Sort(result.Removed)
	slices.Sort(result.Interrupted)

	left := slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return slices.Contains(removed, id) || slices.Contains(interrupted, id) })
	if err == nil && len(left) > 0 {
		err = notFound("there is no message %s to cancel; it may have finished, see `worker show`", listIDs(left))
	}
	return result, err
}

// Rerun dispatches a copy of a kept message to its transport, and returns the
// copy's id. The copy is a new message, so it goes behind those with its key.
func (o *Ops) Rerun(ctx context.Context, id int64) (int64, error) {
	found, err := o.store.Find(ctx, []int64{id})
	if err != nil {
		return 0, err
	}
	kept, err := o.store.Content(ctx, id)
	switch {
	case err != nil:
		return 0, err
	case len(found) == 0 || kept == nil:
		return 0, noMessage([]int64{id})
	case o.isDead(found[0]):
		return 0, refuse("message %d is a dead letter; use `worker failed retry %[1]d`", id)
	case !found[0].State.Kept():
		return 0, refuse("message %d has not finished, it is %s; wait for it", id, found[0].State)
	}

	again := transport.Message{Queue: kept.Queue, Type: kept.Type, Body: kept.Body, Headers: kept.Headers, Key: kept.Key, KeyMode: kept.KeyMode}
	if t := o.transportOf(kept.Queue); t != nil {
		again.TTL = t.TTL
	}
	if err := whyUnsendable(kept, &again); err != nil {
		return 0, refuse("message %d cannot run again: %v", id, err)
	}
	receipts, err := o.store.Send(ctx, []transport.Message{again})
	if err != nil {
		return 0, err
	}
	if receipts[0].Duplicate {
		return 0, refuse("another %s with the unique key %q is waiting or running; try again once it is done", kept.Type, kept.Key)
	}
	return strconv.ParseInt(receipts[0].ID, 10, 64)
}

// whyUnsendable checks a message that is made from a stored one.
func whyUnsendable(stored *transport.Delivery, again *transport.Message) error {
	if stored.Defect != nil {
		return stored.Defect
	}
	return again.Check()
}
