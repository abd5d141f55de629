package ops_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// listAll follows a listing through all its pages.
func (s *system) listAll(q ops.Query) (all []ops.Message) {
	s.Helper()
	for {
		page, err := s.Messages(s.Context(), q)
		s.must(err)
		if all, q.After = append(all, page.Messages...), page.Next; page.Next == "" {
			return all
		}
	}
}

func (s *system) wantListed(q ops.Query, want ...string) {
	s.Helper()
	for _, q.Max = range []int{1, 2, 50} {
		var got []string
		for _, m := range s.listAll(q) {
			got = append(got, fmt.Sprintf("%s %s", m.Type, m.State))
		}
		if !slices.Equal(got, want) {
			s.Fatalf("%+v lists %q, want %q", q, got, want)
		}
	}
}

func TestListingsPageThroughEveryState(t *testing.T) {
	eachSystem(t, func(s *system) {
		w := s.consume("q_high")
		s.send(keyed(job("q_high", "a"), "k"), job("q_high", "b"))
		w.settle(transport.Done, w.take(2))
		head := s.send(keyed(job("q_high", "c"), "k"), keyed(job("q_high", "d"), "k"))[0]
		w.take(1)
		w.claim(1) // parks d
		later := job("q_low", "g")
		later.Delay = time.Hour
		ids := s.send(keyed(job("q_high", "e"), "k"), job("q_low", "f"), later, job("typo", "h"), letter("q_high", "i", "no"))

		s.wantListed(ops.Query{}, "c running", "f waiting", "h waiting", "g delayed", "d blocked", "e blocked", "b handled", "a handled")
		s.wantListed(ops.Query{Transport: "low"}, "f waiting", "g delayed")
		s.wantListed(ops.Query{Transport: "failed"}, "i dead")
		s.wantListed(ops.Query{State: sqlqueue.Cancelled})
		s.wantListed(ops.Query{Filter: sqlqueue.Filter{Key: "k"}}, "c running", "d blocked", "e blocked", "a handled")
		s.wantListed(ops.Query{Filter: sqlqueue.Filter{Type: "b"}}, "b handled")

		blocked, err := s.Message(s.Context(), "high", ids[0])
		if s.must(err); blocked.WaitsFor != head || blocked.Body != "{}" {
			s.Errorf("the blocked message is %+v", blocked)
		}
		_, err = s.Message(s.Context(), "low", ids[0])
		s.wantRefusal(err, "is in high")
		_, err = s.Messages(s.Context(), ops.Query{After: "nonsense"})
		s.wantRefusal(err, "not a place")
	})
}

// Fault 30: very many messages are due next month, and one soon.
func TestFarOffMessagesCanBeListedAndCancelled(t *testing.T) {
	eachSystem(t, func(s *system) {
		const n = 3000
		s.fill(n, "queue_name, type, available_at", `'q_low', 'far', '2999-01-01 00:00:00'`)
		soon := job("q_low", "soon")
		soon.Delay = 20 * time.Millisecond
		s.send(soon)
		w := s.consume("q_low")
		running := w.take(1)[0]
		listed := s.listAll(ops.Query{State: sqlqueue.Delayed, Max: 700})
		if running.Type != "soon" || len(listed) != n {
			s.Fatalf("%s started, and %d are listed", running.Type, len(listed))
		}

		id, _ := ops.ParseID(running.ID)
		cancelled, err := s.Cancel(s.Context(), []int64{listed[0].ID, 999_999, id, listed[n-1].ID})
		s.wantRefusal(err, "no message 999999")
		if len(cancelled.Removed) != 2 || !slices.Equal(cancelled.Interrupted, []int64{id}) || s.stats("low").Delayed != n-2 {
			s.Errorf("cancelled %+v", cancelled)
		}
		w.hears(transport.CancelRequested)
	})
}

func TestRerunSendsACopyOfAKeptMessage(t *testing.T) {
	eachSystem(t, func(s *system) {
		m := keyed(job("q_high", "mail"), "user-42")
		m.Body, m.Headers = []byte(`{"to": 42}`), map[string]string{"tenant": "7"}
		id := s.send(m)[0]
		_, err := s.Rerun(s.Context(), id)
		s.wantRefusal(err, "has not finished")

		w := s.consume("q_high")
		w.settle(transport.Done, w.take(1))
		again, err := s.Rerun(s.Context(), id)
		s.must(err)
		d := w.take(1)[0]
		if again == id || d.ID != fmt.Sprint(again) || string(d.Body) != string(m.Body) || d.Key != m.Key || d.Headers["tenant"] != "7" {
			s.Errorf("the copy is %+v", d)
		}
	})
}
