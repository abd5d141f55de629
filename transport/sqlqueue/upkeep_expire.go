package sqlqueue

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

const (
	// mayExpire leaves out dead letters, which are kept until someone acts.
	mayExpire = `token IS NULL AND origin IS NULL`
	// pastQueueTTL and pastExpiry are the reverse of [claimable].
	pastQueueTTL = `expires_at IS NULL AND available_at <= after(now(), -@ttl::float8)`
	pastExpiry   = asListed + ` AND origin IS NULL AND (expires_at <= now() OR @ttl::float8 > 0 AND ` + pastQueueTTL + `)`

	// parkedWindow is how many of a queue's keyed rows one call looks at.
	parkedWindow = 2000
	nextKeyRows  = `FROM messenger_messages
		WHERE ` + inKeyRows + ` AND (message_key, id) > (@after_key::text, @after_id) ORDER BY message_key, ` + byID
)

var (
	findExpired = &statement{SQL: selectSummary + `
		WHERE expires_at <= now() AND ` + mayExpire + ` ORDER BY expires_at LIMIT @max`}

	findPastQueueTTL = &statement{SQL: selectSummary + `
		WHERE ` + inDueRows + ` AND ` + pastQueueTTL + ` AND ` + mayExpire + ` ORDER BY available_at, id LIMIT @max`}

	// findParkedPastQueueTTL walks the keys a window at a time. An index of
	// parked rows by age would slow every key for the sake of a few.
	findParkedPastQueueTTL = &statement{SQL: selectSummary + `
		WHERE id = ANY(ARRAY(SELECT id ` + nextKeyRows + ` LIMIT @window)) AND parked AND ` + pastQueueTTL + ` AND ` + mayExpire}
	endOfWindow = &statement{SQL: `SELECT message_key, id ` + nextKeyRows + ` LIMIT 1 OFFSET @window::bigint - 1`}

	moveExpired = &statement{SQL: `
		UPDATE messenger_messages AS m SET ` + startsAfresh + `, expires_at = NULL, ttl = NULL
		WHERE ` + pastExpiry + ` AND NOT ` + uniqueIsTaken}

	buryExpired = &statement{SQL: `
		UPDATE messenger_messages SET queue_name = @failure, origin = queue_name, available_at = now(), expires_at = NULL,
			turn = ` + unmarked + `, parked = false, history = history || @attempt::text, last_error = @cause
		WHERE ` + pastExpiry}
)

// Expired counts the messages that [Store.Expire] has dealt with.
type Expired struct {
	Moved int64 // to their queue's OnExpire
	Dead  int64
}

// Expire moves the messages that have outlived their TTL, and that no worker
// holds, to their queue's OnExpire or else to its failure queue. It is a step of upkeep.
func (s *Store) Expire(ctx context.Context) (total Expired, err error) {
	err = inBatches(func() (int, error) {
		found, err := s.findExpired(ctx)
		if err != nil {
			return 0, err
		}
		for _, group := range byQueue(found) {
			expired, err := s.expire(ctx, group)
			if err != nil {
				return 0, err
			}
			total.Moved, total.Dead = total.Moved+expired.Moved, total.Dead+expired.Dead
		}
		return len(found), nil
	})
	return total, err
}

func (s *Store) findExpired(ctx context.Context) (found []Summary, err error) {
	collect := collectSummaries(&found)
	steps := []step{findExpired.With(args{"max": BatchSize}).Each(collect)}
	reached := map[string]*Position{}
	for queue, rules := range s.options.Queues {
		if rules.TTL <= 0 {
			continue
		}
		from, to := s.bookmarks.parkedIn(queue), new(Position)
		reached[queue] = to
		a := args{
			"queue": queue, "ttl": rules.TTL, "max": BatchSize, "window": parkedWindow,
			"after_key": from.Key, "after_id": from.ID,
		}
		steps = append(steps, findPastQueueTTL.With(a).Each(collect), findParkedPastQueueTTL.With(a).Each(collect),
			endOfWindow.With(a).Into(&to.Key, &to.ID))
	}
	if err := s.read(ctx, steps...); err != nil {
		return nil, err
	}
	for queue, to := range reached {
		s.bookmarks.parked.Store(queue, *to)
	}
	slices.SortFunc(found, func(a, b Summary) int { return cmp.Compare(a.ID, b.ID) })
	return found, nil
}

// expire deals with messages of one queue. Those that OnExpire cannot take, as
// their unique key is taken there, become dead letters.
func (s *Store) expire(ctx context.Context, messages []Summary) (expired Expired, err error) {
	var (
		queue   = messages[0].Queue
		rules   = s.options.Queues[queue]
		failure = cmp.Or(rules.Failure, s.options.Failure, "failed")
		host, _ = os.Hostname() // the history can do without
		attempt = transport.History{{At: time.Now().UTC(), Host: host, Error: "expired"}}
		queues  = []string{queue}
		moves   = rules.OnExpire != "" && rules.OnExpire != failure
	)
	if moves {
		queues = append(queues, rules.OnExpire)
	}
	_, err = s.move(ctx, messages, queues, func(*keySet) (steps []step) {
		expired = Expired{}
		if moves {
			first, _ := firstOfEachUnique(messages)
			a := args{"ids": idsOf(first), "queue": queue, "ttl": rules.TTL, "to": rules.OnExpire}
			steps = append(steps, moveExpired.With(a).Count(&expired.Moved))
		}
		return append(steps, buryExpired.With(args{
			"ids": idsOf(messages), "queue": queue, "ttl": rules.TTL,
			"failure": failure, "attempt": encodeHistory(attempt), "cause": lastError(attempt),
		}).Count(&expired.Dead))
	})
	return expired, err
}
