package dashboard

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
)

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	s := sqliteSite(t)
	s.eventually("GET /", "Nothing was handled in the last hour", "worker supervise")
	s.eventually("GET /?span=day", "Nothing was handled in the last day")
	s.eventually("GET /workers", "No worker is running")
	s.eventually("GET /messages", "worker dispatch")
	s.eventually("GET /messages?key=+k+&type=", "No message matches")
	s.eventually("GET /dead-letters", "No dead letters")
	s.eventually("GET /schedules", "nightly", "No lock is held")
	s.call("GET /messages?id=7", "").want(http.StatusNotFound, "Message 7 is not in the queue")
	s.call("GET /dead-letters?since=soon", "").want(http.StatusBadRequest, "30m")
}

func TestUsersTextStaysTextOnEveryPage(t *testing.T) {
	eachSite(t, func(s *site) {
		const markup = "\"'><marquee>`<marquee>`"
		dead := s.dispatch(job{Error: markup}, messenger.InOrder(markup), messenger.Header("h", markup))
		s.work()
		s.bury(markup, markup)
		waiting := s.dispatch(messenger.Raw{Type: markup, Body: []byte(`"<marquee>"`)}, messenger.To("low"), messenger.InOrder(markup))
		for _, page := range []string{"/messages", "/dead-letters", "/message?id=" + dead, "/message?id=" + waiting, "/?transport=<marquee>", "/messages?state=x&<marquee>=1"} {
			got := s.eventually("GET "+page, "&lt;marquee&gt;")
			if strings.Contains(got.body, "<marquee") || !strings.HasPrefix(got.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';") {
				s.Errorf("%s has the policy %q and\n%s", page, got.header.Get("Content-Security-Policy"), got.body)
			}
		}
	})
}

func TestListingsShowTheEndOfATraceback(t *testing.T) {
	s := sqliteSite(t)
	s.bury("image.resize", "Traceback:\n"+strings.Repeat("  File resize.py, in resize\n", 25)+"KeyError: width")
	if page := s.eventually("GET /dead-letters", "Traceback:").body; strings.Count(page, "... KeyError: width") != 2 {
		t.Errorf("want the cause in the group and in the letter, got\n%s", page)
	}
}

// press posts the first form on a page whose action has the given start.
func (s *site) press(page, action string) reply {
	s.Helper()
	form := regexp.MustCompile(`action="\.?/?(` + regexp.QuoteMeta(action) + `[^"]*)"`)
	var found []string
	testenv.Eventually(s, "a button for "+action, func() bool {
		found = form.FindStringSubmatch(s.call("GET "+page, "").body)
		return found != nil
	})
	return s.call("POST /"+html.UnescapeString(found[1]), "")
}

func TestEachButtonActsAndSaysWhatItDid(t *testing.T) {
	eachSite(t, func(s *site) {
		s.dispatch(job{})
		s.work()
		s.press("/messages?state=finished", "rerun").want(http.StatusOK, "Dispatched a copy", "Follow message 2")
		s.press("/message?id=2", "cancel").want(http.StatusOK, "Cancelled message 2")
		s.call("POST /cancel?id=2", "").want(http.StatusOK, "There is no message 2 to cancel")
		s.press("/", "pause").want(http.StatusOK, "Paused high")
		s.press("/", "resume").want(http.StatusOK, "Resumed high")
		s.press("/schedules", "run-schedule").want(http.StatusOK, "Dispatched")

		const lines = " first line\nsecond & last\r\n"
		s.bury("job.a", lines)
		s.bury("job.a", lines)
		s.bury("job.a", lines+"and more")
		s.bury("job.b", "other")
		s.press("/dead-letters", "retry?error=").want(http.StatusOK, "Retried 2 dead letters")
		s.press("/dead-letters?error=other", "remove?error=other").want(http.StatusOK, "Removed 1 dead letter.")
		s.press("/dead-letters", "remove?all=true").want(http.StatusOK, "Removed 1 dead letter.")

		s.keepWorker()
		s.press("/workers", "stop-workers").want(http.StatusOK, "Asked 1 worker")
	})
}

func TestTheOverviewShowsFindingsAndCounts(t *testing.T) {
	eachSite(t, func(s *site) {
		for _, j := range []job{{}, {}, {}, {Error: "broken"}} {
			s.dispatch(j)
		}
		s.work()
		s.dispatch(job{}, messenger.To("low"))
		s.eventually("GET /", "no worker consumes it", "3 handled", "1 failed, 1 dead", "25%", "job.plain")
		s.eventually("GET /?span=day&transport=high", "3 handled")
		s.eventually("GET /?transport=low", "0 handled")
	})
}

func TestNumbersAndTimesReadWell(t *testing.T) {
	for _, c := range [][2]string{
		{number(1234567), "1,234,567"}, {number(999), "999"}, {compact(999.7), "1k"}, {compact(130_000), "130k"},
		{rate(0.5), "30/min"}, {rate(0), "0/min"}, {percent(1, 100_000), "<0.1%"}, {percent(0, 0), "0%"}, {size(25 << 20), "25 MiB"},
		{lasting(1500 * time.Microsecond), "1.5 ms"}, {lasting(90 * time.Minute), "1.5 h"}, {string(prose("a `b` <c> `")), "a <code>b</code> &lt;c&gt; `"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
