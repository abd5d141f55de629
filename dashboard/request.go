package dashboard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/internal/units"
	"github.com/messenger/messenger/transport/sqlqueue"
)

const largestPage = 1000

var (
	messageParameters = []string{"transport", "state", "type", "key", "max", "after"}
	deadParameters    = []string{"transport", "type", "key", "error", "exact", "since", "max", "after"}
)

// A filter narrows dead letters, in an address or in JSON.
type filter struct {
	Transport string `json:"transport"`
	Type      string `json:"type"`
	Key       string `json:"key"`
	Error     string `json:"error"`
	Exact     bool   `json:"exact"`
	Since     string `json:"since"`
}

// A choice says which dead letters to remove.
type choice struct {
	filter
	IDs    []int64 `json:"ids"`
	All    bool    `json:"all"`
	DryRun bool    `json:"dry_run"`
}

// A retryChoice also says how to retry them.
type retryChoice struct {
	choice
	To         string `json:"to"`
	OutOfOrder bool   `json:"out_of_order"`
}

func filterOf(query url.Values) filter {
	return filter{
		Transport: query.Get("transport"), Type: query.Get("type"), Key: query.Get("key"),
		Error: query.Get("error"), Exact: query.Get("exact") == "true", Since: query.Get("since"),
	}
}

// Query is the reverse of filterOf.
func (f filter) Query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"transport": f.Transport, "type": f.Type, "key": f.Key, "error": f.Error, "since": f.Since} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if f.Exact {
		query.Set("exact", "true")
	}
	return query
}

func (f filter) parse() (parsed sqlqueue.Filter, err error) {
	parsed = sqlqueue.Filter{Type: f.Type, Key: f.Key, Error: f.Error, Exact: f.Exact}
	if f.Since == "" {
		return parsed, nil
	}
	if parsed.Since, err = units.ParseDuration(f.Since); err != nil || parsed.Since == 0 {
		return parsed, badRequest("since %.60q is not a length of time; write one such as 30m or 2d", f.Since)
	}
	return parsed, nil
}

// parseQuery reads the parameters of a listing, and refuses any but the known.
func parseQuery(query url.Values, known []string) (q ops.Query, err error) {
	if err := checkParameters(query, known...); err != nil {
		return q, err
	}
	q = ops.Query{Transport: query.Get("transport"), After: query.Get("after")}
	if state := query.Get("state"); state != "" {
		if q.State, err = ops.ParseState(state); err != nil {
			return q, err
		}
	}
	if most := query.Get("max"); most != "" {
		if q.Max, err = units.ParseCount(most); err != nil || q.Max < 1 || q.Max > largestPage {
			return q, badRequest("max must be a number from 1 to %d; ask for fewer, and then for the next page", largestPage)
		}
	}
	if exact := cmp.Or(query.Get("exact"), "false"); exact != "true" && exact != "false" {
		return q, badRequest("exact must be true or false")
	}
	q.Filter, err = filterOf(query).parse()
	return q, err
}

// checkParameters keeps a mistyped filter from matching everything.
func checkParameters(query url.Values, known ...string) error {
	for name := range query {
		switch {
		case len(known) == 0:
			return badRequest("this request takes no parameter in its address; put %.60q in its JSON body, if it has one", name)
		case !slices.Contains(known, name):
			return badRequest("there is no parameter %.60q; %s", name, suggest.Hint(name, known))
		case len(query[name]) > 1:
			return ops.Repeated("parameter", name)
		}
	}
	return nil
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err != nil && !tooLarge {
		return nil, badRequest("the request's body did not arrive whole; send it again")
	}
	return body, err
}

// readJSON takes an empty body for {}.
func readJSON[T any](r *http.Request) (value T, err error) {
	body, err := readBody(r)
	if err != nil {
		return value, err
	}
	decoder := json.NewDecoder(ops.AsText(bytes.NewReader(body)))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		if field == "ids" {
			return value, badRequest("ids must be a list of numbers; write it as in [7, 8], with no quotes")
		}
		return value, badRequest("%s cannot be a JSON %s; see api/openapi.yaml", cmp.Or(field, "the body"), wrong.Value)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return value, badRequest("cannot read the body (%.200s); see api/openapi.yaml", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.More():
		return value, badRequest("more follows the JSON object; send only one")
	}
	return value, checkFields(body)
}

// checkFields keeps a second type or dry_run from silently taking the first one's
// place, and a script's unset variable from widening an action to everything.
func checkFields(body []byte) error {
	var written ops.Members[any]
	_ = json.NewDecoder(ops.AsText(bytes.NewReader(body))).Decode(&written) // it has been read before, or is empty
	fields, err := written.ByName("field", strings.ToLower)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		// An exact filter's empty type or error matches only the letters that have none.
		namesGroup := fields["exact"] == true && (name == "type" || name == "error") && fields[name] == ""
		if isEmpty(fields[name]) && !namesGroup {
			return badRequest("the field %.60q is empty, so nothing was done; give it a value, or leave it out", name)
		}
	}
	return nil
}

func isEmpty(decoded any) bool {
	list, isList := decoded.([]any)
	return decoded == nil || decoded == "" || isList && len(list) == 0
}
