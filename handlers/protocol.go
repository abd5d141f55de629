package handlers

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/units"
	"github.com/messenger/messenger/transport"
)

const (
	maxAnswer      = 1 << 20
	maxAnswerError = 4 << 10
	// defaultPostpone keeps a message that is postponed with no delay from spinning.
	defaultPostpone = time.Second
)

// A request is a message as a [Pipe] writes it.
type request struct {
	id    string
	line  []byte
	label []slog.Attr
}

func newRequest(e *messenger.Envelope) (request, error) {
	body, err := e.Body()
	if err != nil {
		return request{}, err
	}
	headers, err := headersOf(e)
	if err != nil {
		return request{}, err
	}
	id := e.ID()
	if id == "" {
		id = rand.Text() // a message that is handled at once has none for its answer to match
	}
	// Marshal puts the body on one line, also for readers that break lines at U+2028.
	line, err := json.Marshal(struct {
		ID      string            `json:"id"`
		Type    string            `json:"type"`
		Attempt int               `json:"attempt"`
		Key     string            `json:"key"`
		Headers map[string]string `json:"headers"`
		Body    json.RawMessage   `json:"body"`
	}{id, e.MessageType(), e.Attempt(), e.Key(), headers, body})
	return request{id: id, line: append(line, '\n'), label: labelOf(e)}, err
}

type status string

const (
	statusDone     status = "done"
	statusRetry    status = "retry"
	statusFail     status = "fail"
	statusPostpone status = "postpone"
)

// An answer is what a subprocess says of one message.
type answer struct {
	status status
	reason string
	delay  *time.Duration
	stderr string // the end of what it wrote meanwhile
}

// parseAnswer's error continues a sentence that starts with the command's name.
func parseAnswer(line []byte, id string) (answer, error) {
	var fields struct{ ID, Status, Error, Delay scalar }
	if json.Unmarshal(line, &fields) != nil {
		return answer{}, fmt.Errorf("answered %.100q, which is not a JSON object", line)
	}
	if string(fields.ID) != id {
		return answer{}, fmt.Errorf("answered for id %.40q, but the message has id %q", fields.ID, id)
	}
	a := answer{status: status(fields.Status), reason: transport.CleanText(string(fields.Error), maxAnswerError)}
	switch a.status {
	case statusDone, statusFail:
	case statusRetry, statusPostpone:
		if fields.Delay == "" {
			break
		}
		delay, ok := parseDelay(string(fields.Delay))
		if !ok {
			return answer{}, fmt.Errorf(`answered with the delay %.40q, which must be a number of seconds or a duration such as "90s" or "2d"`, fields.Delay)
		}
		a.delay = &delay
	default:
		return answer{}, fmt.Errorf("answered with the status %.40q, which must be done, retry, fail or postpone", a.status)
	}
	return a, nil
}

// A scalar is the text of a JSON string, or any other value as it is written. Null is empty.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

// parseDelay takes a negative number, as from a moment that has just passed, as none.
func parseDelay(text string) (time.Duration, bool) {
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil {
		delay, err := units.ParseDuration(text)
		return delay, err == nil
	}
	return time.Duration(max(seconds, 0) * float64(time.Second)), seconds <= transport.MaxWait.Seconds()
}

// result is the answer as a handler's error.
func (a answer) result(command string) error {
	switch {
	case a.status == statusDone:
		return nil
	case a.status == statusPostpone:
		return messenger.Postpone(*cmp.Or(a.delay, new(defaultPostpone)))
	case a.status == statusFail:
		return messenger.Permanent(a.failure(command))
	case a.delay != nil:
		return messenger.RetryAfter(*a.delay, a.failure(command))
	default:
		return a.failure(command)
	}
}

func (a answer) failure(command string) error {
	if a.reason != "" {
		return errors.New(a.reason)
	}
	return withDetail(fmt.Errorf("%s answered %s", command, a.status), a.stderr)
}
