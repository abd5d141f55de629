package doctrine

import (
	"fmt"
	"strings"
	"time"

	"github.com/messenger/messenger/transport"
)

// The table has no column for a row's holder, so a claim of ours puts a header
// in front of the others, which PHP ignores, and its end takes it out again:
//
//	{"X-Worker-Holder":"2024-02-29 12:34:56 WWWWWWWWWWWWWWWWTTTTTTTTTTTTTTTT", ...
//
// It has a fixed width, with the worker and the claim's token in hex. It counts
// only while its time equals delivered_at, so a claim by PHP voids it.
const (
	markStart  = `{"X-Worker-Holder":"`
	holderAt   = len(markStart) + len(time.DateTime) + 1
	workerSize = 16
	markSize   = holderAt + 2*workerSize

	// strangeHeaders holds a headers column that is not a JSON object.
	strangeHeaders = "X-Worker-Unreadable-Headers"
)

// A holder is one claim of one worker, as its mark has it.
type holder string

func holderOf(worker, token int64) holder { return holder(fmt.Sprintf("%016x%016x", worker, token)) }

func (h holder) worker() string { return string(h[:workerSize]) }

func mark(headers, now string, h holder) string {
	start := markStart + now + " " + string(h) + `"`
	switch {
	case headers == "[]", headers == "{}":
		return start + "}"
	case !strings.HasPrefix(headers, `{"`):
		return start + "," + transport.EncodeHeaders(asObject(headers))[1:]
	}
	return start + "," + headers[1:]
}

// asObject reads headers that do not start as PHP writes them.
func asObject(text string) map[string]string {
	headers, err := transport.DecodeHeaders(text)
	if err != nil || len(headers) == 0 {
		return map[string]string{strangeHeaders: text}
	}
	return headers
}

func unmark(headers string) string {
	switch {
	case !strings.HasPrefix(headers, markStart) || len(headers) < markSize+2:
		return headers
	case headers[markSize+1] == '}':
		return "[]"
	}
	return "{" + headers[markSize+2:]
}
