package dashboard

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/messenger/messenger"
)

type object = map[string]any

// A spec is the OpenAPI file.
type spec object

func readSpec(s *site) (file spec) {
	var root object
	s.must(yaml.Unmarshal([]byte(s.call("GET /api/openapi.yaml", "").want(http.StatusOK).body), &root))
	return root
}

// at follows names down from a node, and references on the way.
func (file spec) at(node any, names ...string) object {
	found, _ := node.(object)
	if ref, ok := found["$ref"].(string); ok {
		found = file.at(object(file), strings.Split(ref, "/")[1:]...)
	}
	if len(names) == 0 {
		return found
	}
	return file.at(found[names[0]], names[1:]...)
}

func (file spec) operation(pattern string) object {
	method, path, _ := strings.Cut(pattern, " ")
	return file.at(file["paths"], path, strings.ToLower(method))
}

func (file spec) properties(schema object) object {
	all := object{}
	maps.Copy(all, file.at(schema, "properties"))
	parts, _ := schema["allOf"].([]any)
	for _, part := range parts {
		maps.Copy(all, file.properties(file.at(part)))
	}
	return all
}

// check returns where a value has what the schema does not describe.
func (file spec) check(where string, value any, schema object) (faults []string) {
	if schema == nil {
		return []string{where + " is not described"}
	}
	kinds := fmt.Sprint(schema["type"])
	if schema["allOf"] != nil {
		kinds = "object"
	} else if schema["type"] == nil {
		return nil
	}
	var fits bool
	switch v := value.(type) {
	case object:
		fits = kinds == "object"
		for name, member := range v {
			described, named := file.properties(schema)[name]
			if !named {
				described = schema["additionalProperties"]
			}
			faults = append(faults, file.check(where+"."+name, member, file.at(described))...)
		}
	case []any:
		fits = kinds == "array"
		for _, item := range v {
			faults = append(faults, file.check(where+"[]", item, file.at(schema, "items"))...)
		}
	case string:
		fits = strings.Contains(kinds, "string")
	case bool:
		fits = kinds == "boolean"
	case float64:
		fits = kinds == "number" || strings.Contains(kinds, "integer") && v == float64(int64(v))
	case nil:
		fits = strings.Contains(kinds, "null")
	}
	if !fits {
		faults = append(faults, fmt.Sprintf("%s is %v, which is no %s", where, value, kinds))
	}
	return faults
}

func TestTheOpenAPIFileHasExactlyTheRoutes(t *testing.T) {
	s := sqliteSite(t)
	file := readSpec(s)
	var served, described []string
	for _, r := range s.dashboard.routes() {
		if !strings.Contains(r.pattern, " /api/") && r.pattern != "GET /metrics" && r.pattern != "GET /healthz" {
			continue
		}
		served = append(served, r.pattern)
		security := map[role]string{anyone: "[]", producer: "[map[token:[]] map[dispatchToken:[]]]", operator: "<nil>"}[r.needs]
		if got := fmt.Sprint(file.operation(r.pattern)["security"]); got != security {
			t.Errorf("%s has the security %s, want %s", r.pattern, got, security)
		}
	}
	for path, item := range file.at(file["paths"]) {
		for method := range file.at(item) {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(served)
	if slices.Sort(described); !slices.Equal(served, described) {
		t.Errorf("served:\n%s\ndescribed:\n%s", strings.Join(served, "\n"), strings.Join(described, "\n"))
	}

	for pattern, taken := range map[string][]string{"GET /api/messages": messageParameters, "GET /api/dead-letters": deadParameters} {
		var names []string
		for _, parameter := range file.operation(pattern)["parameters"].([]any) {
			names = append(names, file.at(parameter)["name"].(string))
		}
		if !slices.Equal(names, taken) {
			t.Errorf("%s takes %v, described as %v", pattern, taken, names)
		}
	}
}

func TestEveryCallAnswersAsTheOpenAPIFileSays(t *testing.T) {
	eachSite(t, func(s *site) {
		file, called := readSpec(s), map[string]bool{"GET /api/openapi.yaml": true}
		call := func(pattern, argument, body string, words ...string) {
			s.Helper()
			got := s.call(strings.NewReplacer("{id}", argument, "{name}", argument).Replace(pattern), body)
			var value any
			got.want(got.status, words...).into(&value)
			schema := file.at(file.operation(pattern), "responses", strconv.Itoa(got.status), "content", "application/json", "schema")
			for _, fault := range file.check("the answer", value, schema) {
				s.Errorf("%s: %s in %s", pattern, fault, got.body)
			}
			called[pattern] = true
		}
		handled, dead := s.dispatch(job{}), s.dispatch(job{Error: "broken"}, messenger.InOrder("k"), messenger.Header("a", "b"))
		s.work()
		delayed := s.dispatch(job{}, messenger.Delay(time.Hour), messenger.TTL(2*time.Hour))
		s.bury("job.other", "broken too")

		call("POST /api/messages", "", `{"type":"both.x"}`, `"id"`)
		call("POST /api/messages/bulk", "", `[{"type":"both.x"}]`, `"copies"`)
		call("GET /api/messages", "", "", `"delayed"`, `"handled"`)
		call("GET /api/messages/{id}", dead, "", `"error":"broken"`)
		call("POST /api/messages/{id}/cancel", delayed, "", `"removed":[`+delayed)
		call("POST /api/messages/{id}/rerun", handled, "", `"id"`)
		call("GET /api/stats", "", "", `"unconsumed"`)
		call("GET /api/findings", "", "", `"dead_letters"`)
		call("GET /api/activity", "", "", `"handled":1,"failed":1,"dead":1`)
		call("GET /api/dead-letters", "", "", `"origin":"high"`)
		call("GET /api/dead-letters/groups", "", "", `"total":2`)
		call("POST /api/dead-letters/retry", "", `{"ids":[`+dead+`],"to":"low"}`, `"retried":1`)
		call("POST /api/dead-letters/remove", "", `{"all":true}`, `"removed":1`)
		call("POST /api/transports/{name}/pause", "low", "", `true`)
		call("POST /api/transports/{name}/resume", "low", "", `true`)
		call("POST /api/schedules/{name}/run", "nightly", "", `"transport":"high"`)
		call("GET /api/schedules", "", "", `"nightly"`)
		_, err := s.app.Store.Lock(s.Context(), "backup", 0, func(context.Context) error {
			call("GET /api/locks", "", "", `"backup"`)
			return nil
		})
		s.must(err)
		s.keepWorker()
		s.eventually("GET /api/workers", `"pid"`)
		call("GET /api/workers", "", "", `"transports":["high"]`)
		call("POST /api/workers/stop", "", "", `"reached":1`)

		for _, r := range s.dashboard.routes() {
			if strings.Contains(r.pattern, " /api/") && !called[r.pattern] {
				s.Errorf("%s was not called", r.pattern)
			}
		}
	})
}
