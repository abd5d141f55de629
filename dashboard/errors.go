package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/internal/units"
)

// A statusError is a request that is refused before it reaches package ops.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

func refusal(status int, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refusal(http.StatusBadRequest, format, args...)
}

// explain takes any error that is not the request's fault for a store's.
func explain(err error) (status int, text string) {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status, err.Error()
	}
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is past the limit of %s; send less at a time", units.FormatSize(e.Limit))
	}
	request, refused := errors.AsType[*ops.RequestError](err)
	_, undispatchable := errors.AsType[*messenger.RefusedError](err)
	switch {
	case refused && request.NotFound:
		return http.StatusNotFound, err.Error()
	case refused || undispatchable:
		return http.StatusBadRequest, err.Error()
	case err == context.DeadlineExceeded: //nolint:errorlint // a store's own account of it says more
		return http.StatusServiceUnavailable, "the request ran out of time; try again"
	}
	return http.StatusServiceUnavailable, err.Error()
}

func (d *Dashboard) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, text := explain(err)
	if isForPrograms(r) {
		writeJSON(w, status, map[string]string{"error": text})
		return
	}
	d.render(w, r, status, view{Template: "error", Title: http.StatusText(status), Bare: d.guard.roleOf(r) < operator, Page: text})
}

func isForPrograms(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, "/api/") || r.URL.Path == "/metrics"
}
