package sqlqueue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/internal/sqldb"
)

// A State is where a message is in its life.
type State string

// The states. The last three are those of messages that keep_handled has kept.
const (
	Running    State = "running" // or prefetched, and about to
	Waiting    State = "waiting"
	Delayed    State = "delayed"
	Blocked    State = "blocked" // by an earlier message with its key
	Dead       State = "dead"
	Handled    State = outcomeHandled
	Superseded State = outcomeSuperseded
	Cancelled  State = outcomeCancelled

	// Finished stands for all three, in a listing.
	Finished State = "finished"
)

// Kept reports whether a message in this state has left its queue.
func (s State) Kept() bool {
	return s == Handled || s == Superseded || s == Cancelled || s == Finished
}

// A Summary is a message without its body, headers and history.
type Summary struct {
	ID               int64
	Queue, Type, Key string
	KeyMode          transport.KeyMode
	Size             int64 // of the body, in bytes
	State            State

	CreatedAt time.Time
	// At is when the message started, is due, died or finished, as its state has it.
	At        time.Time
	ExpiresAt time.Time

	Worker   int64 // that is running it
	WaitsFor int64 // the message that blocks it

	Failures, Crashes int
	Error             string // the latest
	Origin            string // the queue where it died
	Overtaken         bool   // since it died, a later message with its key was handled

	Position Position
}

// A Position is a message's place in a listing, which stays valid when the
// message has gone. The zero Position is the start.
type Position struct {
	At  string `json:"a,omitempty"` // as the database writes it, and so exact
	Key string `json:"k,omitempty"`
	ID  int64  `json:"i,omitempty"`
}

// Parts of statements about a row m.
const (
	// headOfRow takes a key's first row for its head, which spares it a search for the one that has the turn.
	headOfRow = `CASE WHEN m.message_key IS NULL OR m.origin IS NOT NULL OR m.turn = ` + hasTurn + ` THEN m.id
		ELSE (SELECT (` + firstOfKey + `) FROM ` + keyOfRow + `) END`

	// awaitedByRow does search, for a first row that came late and is parked behind a later one.
	awaitedByRow = `CASE WHEN parked AND id = ` + headOfRow + ` THEN ` + headFromFirst + ` ELSE ` + headOfRow + ` END`

	stateOfRow = `CASE WHEN token IS NOT NULL THEN 'running' WHEN origin IS NOT NULL THEN 'dead'
		WHEN parked OR id <> ` + headOfRow + ` THEN 'blocked'
		WHEN available_at > now() THEN 'delayed' ELSE 'waiting' END`

	commonColumns = `id, queue_name, type, coalesce(message_key, ''), coalesce(key_mode, ''), octet_length(body),
		seconds(created_at), ` + failureCount + `, `

	selectSummary = `SELECT ` + commonColumns + stateOfRow + `,
		seconds(CASE WHEN token IS NULL THEN available_at ELSE delivered_at END), seconds(expires_at), coalesce(worker, 0),
		` + awaitedByRow + ` AS head, ` + crashCount + `, last_error, coalesce(origin, ''), overtaken, available_at::text AS place
		FROM messenger_messages AS m`

	selectKeptSummary = `SELECT ` + commonColumns + `outcome,
		seconds(finished_at), NULL::float8, 0, id AS head, 0, '', '', false, finished_at::text AS place
		FROM messenger_handled`
)

var (
	summariesByID     = &statement{SQL: selectSummary + ` WHERE id = ANY(@ids)`}
	keptSummariesByID = &statement{SQL: selectKeptSummary + ` WHERE id = ANY(@ids)`}

	contentsByID     = &statement{SQL: `SELECT ` + messageColumns + ` FROM messenger_messages WHERE id = ANY(@ids) ORDER BY id`}
	keptContentsByID = &statement{SQL: `SELECT ` + keptColumns + ` FROM messenger_handled WHERE id = ANY(@ids)`}
)

// Find returns those of the messages that exist or are kept, by ascending id.
func (s *Store) Find(ctx context.Context, ids []int64) (found []Summary, err error) {
	// In this order, one that finishes meanwhile is found twice rather than never.
	a := args{"ids": ids}
	err = s.read(ctx, summariesByID.With(a).Each(collectSummaries(&found)), keptSummariesByID.With(a).Each(collectSummaries(&found)))
	slices.SortStableFunc(found, func(a, b Summary) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(found, func(a, b Summary) bool { return a.ID == b.ID }), err
}

// Content returns the body, headers and record of a message that exists or is
// kept, and nil if there is none.
func (s *Store) Content(ctx context.Context, id int64) (*transport.Delivery, error) {
	var found []*transport.Delivery
	a := args{"ids": []int64{id}}
	err := s.read(ctx, contentsByID.With(a).Each(collectContents(&found)), keptContentsByID.With(a).Each(collectContents(&found)))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func collectSummaries(summaries *[]Summary) func(sqldb.Row) error {
	return func(row sqldb.Row) error {
		var (
			m                    Summary
			created, at, expires *float64
			mode, state          string
			head                 int64
		)
		err := row.Scan(&m.ID, &m.Queue, &m.Type, &m.Key, &mode, &m.Size, &created, &m.Failures, &state,
			&at, &expires, &m.Worker, &head, &m.Crashes, &m.Error, &m.Origin, &m.Overtaken, &m.Position.At)
		m.State, m.Position.Key, m.Position.ID = State(state), m.Key, m.ID
		m.CreatedAt, m.At, m.ExpiresAt = optionalTime(created), optionalTime(at), optionalTime(expires)
		if m.Key != "" {
			m.KeyMode = cmp.Or(transport.KeyMode(mode), transport.Ordered)
		}
		if m.State == Blocked && head != m.ID {
			m.WaitsFor = head
		}
		*summaries = append(*summaries, m)
		return err
	}
}

func optionalTime(seconds *float64) time.Time {
	if seconds == nil {
		return time.Time{}
	}
	return sqldb.Time(*seconds)
}

func collectContents(contents *[]*transport.Delivery) func(sqldb.Row) error {
	return func(row sqldb.Row) error {
		var r scanned
		err := row.Scan(r.targets()...)
		*contents = append(*contents, r.delivery())
		return err
	}
}

func idsOf(messages []Summary) []int64 {
	return column(messages, func(m *Summary) int64 { return m.ID })
}

// byQueue returns the messages of each queue, in their order.
func byQueue(messages []Summary) [][]Summary {
	groups := map[string][]Summary{}
	for _, m := range messages {
		groups[m.Queue] = append(groups[m.Queue], m)
	}
	return slices.Collect(maps.Values(groups))
}
