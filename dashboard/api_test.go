package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
)

func TestADispatchedBodyIsKeptByteForByte(t *testing.T) {
	eachSite(t, func(s *site) {
		const body = "{ \"z\": 1.10, \"a\":\r\n\t[\"<é>&\\u00e9\u2028\", 12345678901234567890123], \"z\": 2 }"
		var sent ops.Dispatched
		request := "\uFEFF" + `{"type":"job.raw","delay":"1h","key":"k","headers":{"tenant":"42"},"body":` + body + "}\n"
		s.send("POST /api/messages", request, "Authorization", "Bearer "+dispatchToken).want(http.StatusCreated).into(&sent)
		var m ops.Detail
		s.call("GET /api/messages/"+sent.ID, "").want(http.StatusOK).into(&m)
		if m.Body != body || m.State != "delayed" || m.Key != "k" || m.Headers["tenant"] != "42" {
			s.Errorf("stored %+v", m)
		}
	})
}

func TestDispatchTellsOfCopiesAndDuplicates(t *testing.T) {
	s := sqliteSite(t)
	const unique = `{"type":"both.x","key":"k","key_mode":"unique"}`
	s.call("POST /api/messages", unique).want(http.StatusCreated, `"transport":"high"`, `"transport":"low"`)
	s.call("POST /api/messages", unique).want(http.StatusOK, `{"duplicate":true`)
}

func TestABulkIsAllOrNothing(t *testing.T) {
	eachSite(t, func(s *site) {
		s.call("POST /api/messages/bulk", `[{"type":"job.a"},{"type":"unrouted"}]`).want(http.StatusBadRequest, "message 2", "has no route")
		s.call("POST /api/messages/bulk", strings.Repeat(`{"type":"job.a"}`, largestBulk+1)).want(http.StatusBadRequest, "send the rest")
		s.call("GET /api/messages", "").want(http.StatusOK, `{"messages":[]}`)

		s.call("POST /api/messages/bulk", "{\"type\":\"job.a\"}\r\n{\"type\":\"job.b\"}\r\n").want(http.StatusCreated)
		var first, second ops.Page
		s.call("GET /api/messages?max=1", "").into(&first)
		s.call("GET /api/messages?max=1&after="+first.Next, "").into(&second)
		if first.Messages[0].Type != "job.a" || second.Messages[0].Type != "job.b" || second.Next != "" {
			s.Errorf("listed %+v and then %+v", first, second)
		}
	})
}

func TestABadRequestGetsOneClearLineAndChangesNothing(t *testing.T) {
	s := sqliteSite(t)
	s.bury("job.a", "broken")
	for _, c := range []struct {
		request, body string
		status        int
		words         string
	}{
		{"POST /api/messages", ``, 400, "has no message"},
		{"POST /api/messages", `{"type":`, 400, "not valid JSON"},
		{"POST /api/messages", `{"type":"job.a","dely":"1s"}`, 400, "delay"},
		{"POST /api/messages", `{"type":"job.a","delay":5}`, 400, "with a unit"},
		{"POST /api/messages", "{\"type\":\"job.a\",\"body\":\"\xff\"}", 400, "UTF-8"},
		{"POST /api/messages", `[{"type":"job.a"},{"type":"job.a"}]`, 400, "send the rest"},
		{"POST /api/messages", `{"type":"job.a","delay":"1h","delay":"0"}`, 400, "more than once"},
		{"POST /api/dead-letters/remove", `{"all":true,"dry_run":true,"Dry_run":false}`, 400, "more than once"},
		{"GET /api/messages?type=a&type=b", ``, 400, "more than once"},
		{"POST /api/messages?delay=1h", `{"type":"job.a"}`, 400, "JSON body"},
		{"GET /api/messages?state=wating", ``, 400, "waiting"},
		{"GET /api/messages?transport=high&state=dead", ``, 400, "in its failure transport"},
		{"GET /api/messages?typ=x", ``, 400, "type"},
		{"GET /api/messages?max=5000", ``, 400, "1 to 1000"},
		{"GET /api/messages?key=%00", ``, 400, "UTF-8"},
		{"GET /api/messages?transport=hig", ``, 404, "high"},
		{"GET /api/messages/x", ``, 400, "not a message's id"},
		{"GET /api/messages/99", ``, 404, "no message 99"},
		{"GET /api/activity?span=week", ``, 400, "hour or day"},
		{"POST /api/dead-letters/remove", ``, 400, "say which"},
		{"POST /api/dead-letters/remove", `{"all":true,"typ":"x"}`, 400, "unknown field"},
		{"POST /api/dead-letters/remove", `{"all":true} {"dry_run":true}`, 400, "only one"},
		{"POST /api/dead-letters/remove?dry_run=true", `{"all":true}`, 400, "JSON body"},
		{"POST /api/dead-letters/remove", `{"all":true,"since":"0s"}`, 400, "length of time"},
		{"POST /api/dead-letters/remove", `{"ids":"1"}`, 400, "ids must be a list of numbers"},
		{"POST /api/dead-letters/remove", `{"ids":1}`, 400, "ids must be a list of numbers"},
		{"POST /api/dead-letters/remove", `{"all":"true"}`, 400, "all cannot be a JSON string"},
		{"POST /api/dead-letters/retry", `{"all":true,"to":"lo"}`, 404, "low"},
		{"DELETE /api/messages/1", ``, 405, "GET"},
		{"GET /api/nothing", ``, 404, "openapi.yaml"},
	} {
		s.call(c.request, c.body).want(c.status, `{"error":`, c.words)
	}
	s.call("GET /api/messages", "").want(http.StatusOK, `{"messages":[]}`)
	s.call("GET /api/dead-letters/groups", "").want(http.StatusOK, `"total":1`)
}

func TestAnEmptyFieldCannotWidenAnAction(t *testing.T) {
	s := sqliteSite(t)
	s.bury("job.a", "broken")
	for field, body := range map[string]string{
		"type":      `{"Type":"","since":"1h"}`,
		"key":       `{"type":"job.a","key":"","exact":true,"error":"broken"}`,
		"error":     `{"type":"job.a","error":"","exact":false}`,
		"since":     `{"type":"job.a","since":""}`,
		"transport": `{"all":true,"transport":""}`,
		"ids":       `{"type":"job.a","ids":[ ]}`,
		"dry_run":   `{"all":true,"dry_run":null}`,
	} {
		for _, action := range []string{"retry", "remove"} {
			s.call("POST /api/dead-letters/"+action, body).want(http.StatusBadRequest, field, "is empty")
		}
	}
	s.call("POST /api/dead-letters/retry", `{"all":true,"to":""}`).want(http.StatusBadRequest, "is empty")
	s.call("POST /api/workers/stop", `{"pool":""}`).want(http.StatusBadRequest, "pool", "is empty")
	s.call("POST /api/workers/stop", `{"pool":null}`).want(http.StatusBadRequest, "pool", "is empty")
	s.call("GET /api/dead-letters/groups", "").want(http.StatusOK, `"total":1`)
	s.call("POST /api/workers/stop", `{}`).want(http.StatusOK)
}

func TestListingsAndFormsTakeAnEmptyFieldForAbsent(t *testing.T) {
	s := sqliteSite(t)
	s.bury("job.a", "broken")
	for _, listing := range []string{"/api/dead-letters", "/api/dead-letters/groups", "/dead-letters"} {
		s.call("GET "+listing+"?transport=&type=&key=&error=&since=", "").want(http.StatusOK, "broken")
	}
	s.call("POST /retry?id=1&to=", "").want(http.StatusOK) // the page that it leads back to
	for _, listing := range []string{"/api/messages", "/messages"} {
		s.call("GET "+listing+"?transport=&state=&type=&key=", "").want(http.StatusOK, "job.a")
	}
}

func TestARequestPastTheLimitIsRefused(t *testing.T) {
	s := sqliteSite(t)
	s.call("POST /api/messages", fmt.Sprintf(`{"type":"job.a","body":"%s"}`, strings.Repeat("x", transport.MaxBody))).want(http.StatusBadRequest, "16 MiB")
	s.call("POST /api/dead-letters/remove", strings.Repeat(" ", int(acting.body)+1)).want(http.StatusRequestEntityTooLarge, "1M")
}

func TestAnExactFilterTakesOneGroupOnly(t *testing.T) {
	eachSite(t, func(s *site) {
		s.bury("job.a", "timeout")
		s.bury("job.a", "timeout again")
		s.bury("job.a", "")
		s.call("POST /api/dead-letters/remove", `{"error":"timeout","dry_run":true}`).want(http.StatusOK, `"removed":2`)
		s.call("POST /api/dead-letters/retry", `{"type":"job.a","error":"timeout","exact":true}`).want(http.StatusOK, `"retried":1`)
		s.call("POST /api/dead-letters/remove", `{"type":"job.a","error":"","exact":true,"dry_run":true}`).want(http.StatusOK, `"removed":1`)
		s.call("POST /api/dead-letters/remove", `{"type":"job.a","exact":true}`).want(http.StatusOK, `"removed":1`)
		s.call("GET /api/dead-letters/groups", "").want(http.StatusOK, `"total":1`, "timeout again")
	})
}
