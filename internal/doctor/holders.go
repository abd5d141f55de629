package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger/internal/clock"
	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// How long a holder has lasted, or how many transactions it has seen pass.
const (
	oldAge, harmfulAge       = time.Minute, 10 * time.Minute
	oldBehind, harmfulBehind = 100_000, 1_000_000

	// One transaction can handle a thousand messages, so a holder may do harm well before it is old.
	suspectBehind = 100
	secondLook    = time.Second

	mostHolders = 5
)

func (x *exam) checkHolders(ctx context.Context) error {
	holders, err := x.store.Holders(ctx)
	if err != nil {
		return err
	}
	var lasting []sqlqueue.Holder
	if x.thorough {
		if lasting, err = x.lasting(ctx, holders); err != nil {
			return err
		}
	}
	holders = slices.DeleteFunc(holders, func(h sqlqueue.Holder) bool { return !isOld(h) && !slices.Contains(lasting, h) })
	for _, h := range holders[:min(len(holders), mostHolders)] {
		x.add(describeHolder(h))
	}
	return nil
}

func isOld(h sqlqueue.Holder) bool {
	abandoned := h.Kind == sqlqueue.ReplicationSlot && h.PID == 0
	return abandoned || h.Age >= oldAge || h.Behind >= oldBehind || h.WAL >= hugeWAL
}

// lasting returns the suspects that have not moved on a moment later.
func (x *exam) lasting(ctx context.Context, holders []sqlqueue.Holder) ([]sqlqueue.Holder, error) {
	suspects := slices.DeleteFunc(slices.Clone(holders), func(h sqlqueue.Holder) bool { return isOld(h) || h.Behind < suspectBehind })
	if len(suspects) == 0 {
		return nil, nil
	}
	clock.Sleep(ctx, secondLook)
	later, err := x.store.Holders(ctx)
	return slices.DeleteFunc(suspects, func(h sqlqueue.Holder) bool {
		return !slices.ContainsFunc(later, func(l sqlqueue.Holder) bool { return l.PID == h.PID && l.Name == h.Name && l.Horizon == h.Horizon })
	}), err
}

func describeHolder(h sqlqueue.Holder) Finding {
	const effect = ", so vacuum cannot remove handled messages"
	f := Finding{Severity: faultIf(h.Age >= harmfulAge || h.Behind >= harmfulBehind || h.WAL >= hugeWAL), Check: "old_transaction"}
	age := fmt.Sprintf("for %s, while %d others began", human.Duration(h.Age), h.Behind)
	if h.Age == 0 {
		age = fmt.Sprintf("while %d others began (a member of pg_read_all_stats would see for how long)", h.Behind)
	}
	switch h.Kind {
	case sqlqueue.OpenTransaction:
		f.Problem = fmt.Sprintf("the transaction of pid %d (user %s, application %q) has been open %s%s", h.PID, h.User, h.Name, age, effect)
		f.Remedy = fmt.Sprintf("finish it, or end it with SELECT pg_terminate_backend(%d)", h.PID)
	case sqlqueue.PreparedTransaction:
		f.Problem = fmt.Sprintf("the prepared transaction %q (user %s) has been open %s%s", h.Name, h.User, age, effect)
		f.Remedy = fmt.Sprintf("have its coordinator finish it, or run COMMIT PREPARED or ROLLBACK PREPARED '%s'", strings.ReplaceAll(h.Name, "'", "''"))
	case sqlqueue.ReplicationSlot:
		state := "lags"
		if h.PID == 0 {
			state = "has no reader"
		}
		f.Check, f.Problem = "replication_slot", fmt.Sprintf("the replication slot %s %s, and keeps %s of WAL", h.Name, state, human.Size(h.WAL))
		if h.Behind > 0 {
			f.Problem += fmt.Sprintf(" and the rows of %d transactions%s", h.Behind, effect)
		}
		f.Remedy = fmt.Sprintf("let its reader catch up, or if that is gone for good run SELECT pg_drop_replication_slot('%s')", h.Name)
	}
	return f
}
