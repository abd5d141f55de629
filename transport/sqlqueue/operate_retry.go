package sqlqueue

import (
	"context"
	"slices"
	"strconv"

	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A Verdict is what became of a dead letter that was to be retried.
type Verdict string

// The verdicts. After the first two, the letter is left as it is.
const (
	Retried  Verdict = "retried"
	Outdated Verdict = "outdated" // superseded by a newer message with its latest key

	Overtaken      Verdict = "overtaken"   // a later message with its key has been handled
	BeingOvertaken Verdict = "overtaking"  // one is running
	KeyTaken       Verdict = "key_taken"   // its unique key
	Unavailable    Verdict = "unavailable" // another operator or a worker has it, or had
)

// A Retry says where dead letters go.
type Retry struct {
	Queue string
	// OutOfOrder lets a letter run after later messages with its key.
	OutOfOrder bool
	// DryRun only foretells the verdicts, except for [Outdated].
	DryRun bool
}

const (
	// notOnItsWay is false for a while after [Store.Export] has picked a row.
	notOnItsWay = `coalesce(delivered_at < after(now(), -60), true)`
	retriable   = asListed + ` AND ` + notOnItsWay

	mayReturn = retriable + ` AND (@out_of_order::bool OR NOT overtaken) AND NOT ` + uniqueIsTaken

	// withHolders finds the rows that have the turn with the letters' keys, once for each key.
	withHolders = `
		WITH holders AS MATERIALIZED (
			SELECT id AS holder, message_key AS name FROM messenger_messages WHERE id = ANY(ARRAY(
				SELECT (` + holderOfKey + `)
				FROM (SELECT DISTINCT @to::text AS queue, message_key AS name FROM messenger_messages WHERE id = ANY(@ids)) AS k)))`
	// laterHolder is the later row of m's key that has the turn.
	laterHolder = `(SELECT holder FROM holders WHERE name = m.message_key AND holder > m.id)`
)

var (
	// takeBackTurns lets the older row go first. A claim needs no key's lock to
	// start a row that has the turn, so this waits for the row and looks again.
	takeBackTurns = &statement{SQL: withHolders + `
		UPDATE messenger_messages SET turn = ` + nextUp + `
		WHERE id = ANY(ARRAY(SELECT ` + laterHolder + ` FROM messenger_messages AS m WHERE ` + mayReturn + `)) AND ` + letGo}

	reviveDead = &statement{SQL: withHolders + `
		UPDATE messenger_messages AS m SET ` + startsAfresh + `, expires_at = after(now(), ttl)
		WHERE ` + mayReturn + ` AND (@out_of_order::bool OR ` + laterHolder + ` IS NULL)
		RETURNING id`}

	judgeDead = &statement{SQL: withHolders + `
		SELECT id, CASE WHEN overtaken AND NOT @out_of_order::bool THEN 'overtaken'
		                WHEN ` + uniqueIsTaken + ` THEN 'key_taken'
		                WHEN NOT @out_of_order::bool
		                     AND (SELECT NOT (` + letGo + `) FROM messenger_messages WHERE id = ` + laterHolder + `) THEN 'overtaking'
		                ELSE @otherwise::text END
		FROM messenger_messages AS m WHERE ` + retriable}
)

// Retry makes dead letters live again, and returns the verdict on each by id.
// They keep their ids, histories and finished handlers, and get fresh budgets
// and TTLs. It takes one transaction for each failure queue.
func (s *Store) Retry(ctx context.Context, letters []Summary, r Retry) (map[int64]Verdict, error) {
	verdicts := make(map[int64]Verdict, len(letters))
	var inOrder []Summary
	for _, m := range letters {
		if verdicts[m.ID] = Overtaken; r.OutOfOrder || !m.Overtaken {
			verdicts[m.ID], inOrder = Unavailable, append(inOrder, m)
		}
	}
	first, repeated := firstOfEachUnique(inOrder)
	for _, m := range repeated {
		verdicts[m.ID] = KeyTaken
	}
	for _, group := range byQueue(first) {
		if err := s.retry(ctx, group, r, verdicts); err != nil {
			return nil, err
		}
	}
	return verdicts, nil
}

func (s *Store) retry(ctx context.Context, letters []Summary, r Retry, verdicts map[int64]Verdict) error {
	a := args{"ids": idsOf(letters), "queue": letters[0].Queue, "to": r.Queue, "out_of_order": r.OutOfOrder}
	if r.DryRun {
		return s.judge(ctx, a, Retried, verdicts)
	}

	var revived []int64
	superseded, err := s.move(ctx, letters, []string{r.Queue}, func(keys *keySet) (steps []step) {
		revived = nil
		keys.addLatestOf(r.Queue, letters)
		if slices.ContainsFunc(letters, func(m Summary) bool { return m.Key != "" }) {
			steps = append(steps, takeBackTurns.With(a))
		}
		return append(steps, reviveDead.With(a).Each(sqldb.Collect(&revived)))
	})
	if err != nil {
		return err
	}
	if len(revived) < len(letters) {
		// An obstacle that has cleared since can only have been a running message.
		err = s.judge(ctx, a, BeingOvertaken, verdicts)
	}
	for _, id := range revived {
		verdicts[id] = Retried
	}
	for _, gone := range superseded {
		if id, _ := strconv.ParseInt(gone.ID, 10, 64); verdicts[id] != "" {
			verdicts[id] = Outdated
		}
	}
	return err
}

func (s *Store) judge(ctx context.Context, a args, otherwise Verdict, verdicts map[int64]Verdict) error {
	a["otherwise"] = string(otherwise)
	return s.read(ctx, judgeDead.With(a).Each(func(row sqldb.Row) error {
		var (
			id      int64
			verdict string
		)
		err := row.Scan(&id, &verdict)
		verdicts[id] = Verdict(verdict)
		return err
	}))
}
