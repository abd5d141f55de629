// Package handlers has ready-made handlers, which pass a message to a command
// ([Exec]), a long-lived subprocess ([Pipe]), a URL ([HTTP]) or a mail server ([Mail]).
//
//	brew := handlers.NewExec(handlers.Command{Args: []string{"./brew.sh"}})
//	messenger.HandleRaw(bus, "coffee.order", brew.Handle)
//
// All are safe for concurrent use.
package handlers

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"

	"github.com/messenger/messenger"
)

// stableID names a message to the outside world, the same in every attempt.
// A store's own id will not do: each database counts from 1.
func stableID(e *messenger.Envelope) string {
	r := e.Received
	if r == nil {
		return rand.Text() // handled at once, so there is no second attempt
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %d %q ", cmp.Or(r.Origin, r.Transport.Name), r.ID, r.CreatedAt.UnixMicro(), r.Type)
	hash.Write(r.Body)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// headersOf is never nil, so that its JSON is always an object.
func headersOf(e *messenger.Envelope) (map[string]string, error) {
	headers, err := e.Headers()
	if headers == nil {
		headers = map[string]string{}
	}
	return headers, err
}

var (
	traceparentForm = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]*)?$`)
	tracestateForm  = regexp.MustCompile(`^[\t -~]+$`)
)

// traceOf returns the message's W3C trace headers. It leaves out malformed ones,
// which must not cost the message its delivery.
func traceOf(e *messenger.Envelope) map[string]string {
	parent := e.Header("traceparent")
	if !traceparentForm.MatchString(parent) {
		return nil
	}
	trace := map[string]string{"traceparent": parent}
	if state := e.Header("tracestate"); tracestateForm.MatchString(state) {
		trace["tracestate"] = state
	}
	return trace
}

// withDetail adds what the other side said of a failure, if anything.
func withDetail(err error, detail string) error {
	if detail == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, detail)
}
