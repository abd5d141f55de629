package sqlqueue

import (
	"slices"

	"github.com/messenger/messenger/transport"
)

// These fence a settle: only the claim that took a row can end it.
const (
	stillHeld = `id = ANY(@ids) AND token = @token`

	// heldRows are the same rows, by runs of consecutive ids. PostgreSQL descends
	// its index once for each run, where ANY takes it there for each id.
	heldRows  = runs + ` CROSS JOIN messenger_messages WHERE ` + heldInRun
	runs      = `unnest(@first_ids::bigint[], @last_ids::bigint[]) AS run(first_id, last_id)`
	heldInRun = `id BETWEEN first_id AND last_id AND token = @token`
)

// heldArgs names the rows of one claim, in both ways. It sorts ids.
func heldArgs(ids []int64, token int64) args {
	slices.Sort(ids)
	var firsts, lasts []int64
	for i, id := range ids {
		if i > 0 && id <= ids[i-1]+1 {
			lasts[len(lasts)-1] = id
		} else {
			firsts, lasts = append(firsts, id), append(lasts, id)
		}
	}
	return args{"ids": ids, "first_ids": firsts, "last_ids": lasts, "token": token}
}

// A batch is the settlements that one statement can apply.
type batch struct {
	action transport.Action
	token  int64
}

// batches has the ids of each.
type batches map[batch][]int64

func (bs batches) add(s *transport.Settlement) {
	b := batch{s.Action, s.Delivery.Token}
	bs[b] = append(bs[b], idOf(s.Delivery))
}
