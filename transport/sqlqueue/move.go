package sqlqueue

import (
	"context"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// What retrying and expiring share: both move rows m to the queue @to.
const (
	// startsAfresh makes a row live and due, with whole budgets.
	startsAfresh = `queue_name = @to, origin = NULL, available_at = now(), ` + unclaimed + `,
		failures = 0, crashes = 0, lone_crashes = 0, turn = ` + unmarked + `, parked = false, overtaken = false`

	uniqueIsTaken = `(m.key_mode IS NOT DISTINCT FROM 'unique' AND (
		SELECT id FROM messenger_messages
		WHERE queue_name = @to AND message_key = m.message_key AND type = m.type AND key_mode = 'unique' AND origin IS NULL
		LIMIT 1) IS NOT NULL)`
)

// waitBriefly bounds how long the keys stay locked when a unique row has to wait
// for an application's open transaction.
var waitBriefly = &statement{Postgres: `SELECT set_config('lock_timeout', '3s', true)`}

// move commits the steps that plan returns, under the keys that the messages
// have where they are and in each of the queues. It returns the messages that
// were superseded under the latest keys that plan has added.
//
// Producers take no locks, so one may take a unique key after a step has found
// it free. The transaction is then refused, and planned again.
func (s *Store) move(ctx context.Context, messages []Summary, queues []string, plan func(*keySet) []step) ([]transport.Superseded, error) {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		var keys keySet
		for _, queue := range queues {
			keys.addAll(queue, messages)
		}
		for _, m := range messages {
			if m.Key != "" {
				keys.add(m.Queue, m.Key)
			}
		}
		steps := plan(&keys)
		if len(keys.keys) > 0 {
			steps = append([]step{waitBriefly.With(nil)}, steps...)
		}
		err := s.run(ctx, s.underKeys(&keys, steps...)...)
		if err == nil {
			s.waker.wake(queues...)
			return keys.superseded, nil
		}
		if !sqldb.Rejected(err) || attempt == attempts {
			return nil, err
		}
	}
}

// addAll adds the keys that the messages have, or will have, in a queue. It
// leaves outdated rows to their admission, where a worker logs and counts them.
func (ks *keySet) addAll(queue string, messages []Summary) {
	for _, m := range messages {
		if m.Key != "" {
			ks.add(queue, m.Key)
		}
	}
}

// addLatestOf has the outdated rows under the messages' latest keys superseded at once.
func (ks *keySet) addLatestOf(queue string, messages []Summary) {
	for _, m := range messages {
		if m.KeyMode == transport.Latest {
			ks.addLatest(queue, m.Key, m.Type)
		}
	}
}

// firstOfEachUnique sets apart the messages whose unique key an earlier one has.
// One statement cannot see the keys that it takes itself.
func firstOfEachUnique(messages []Summary) (first, repeated []Summary) {
	type uniqueKey struct{ name, kind string }
	taken := map[uniqueKey]bool{}
	for _, m := range messages {
		if m.KeyMode == transport.Unique {
			k := uniqueKey{m.Key, m.Type}
			if taken[k] {
				repeated = append(repeated, m)
				continue
			}
			taken[k] = true
		}
		first = append(first, m)
	}
	return first, repeated
}
