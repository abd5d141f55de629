package ops

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/transport"
)

var dispatchFields = []string{"type", "body", "delay", "at", "ttl", "transport", "key", "key_mode", "headers"}

// A writtenRequest is a [DispatchRequest] as JSON has it.
type writtenRequest struct {
	Type      field[string]            `json:"type"`
	Body      field[json.RawMessage]   `json:"body"`
	Delay     field[string]            `json:"delay"`
	At        field[string]            `json:"at"`
	TTL       field[string]            `json:"ttl"`
	Transport field[string]            `json:"transport"`
	Key       field[string]            `json:"key"`
	KeyMode   field[transport.KeyMode] `json:"key_mode"`
	Headers   field[Members[string]]   `json:"headers"`
}

// decodeDispatchRequest reads the decoder's next value. It returns [io.EOF] if there is none.
func decodeDispatchRequest(decoder *json.Decoder) (DispatchRequest, error) {
	var w writtenRequest
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&w); err != nil {
		return DispatchRequest{}, explainRequestError(err)
	}
	var repeated string
	r := DispatchRequest{
		Type:      w.Type.once("type", &repeated),
		Body:      w.Body.once("body", &repeated),
		Delay:     w.Delay.once("delay", &repeated),
		At:        w.At.once("at", &repeated),
		TTL:       w.TTL.once("ttl", &repeated),
		Transport: w.Transport.once("transport", &repeated),
		Key:       w.Key.once("key", &repeated),
		KeyMode:   w.KeyMode.once("key_mode", &repeated),
	}
	headers := w.Headers.once("headers", &repeated)
	if repeated != "" {
		return r, Repeated("field", repeated)
	}
	var err error
	r.Headers, err = headers.ByName("header", func(name string) string { return name })
	return r, err
}

func explainRequestError(err error) error {
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		name, _ := strconv.Unquote(quoted) // package json has quoted it
		return fmt.Errorf("unknown field %.60q; %s", name, suggest.Hint(name, dispatchFields))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		switch field, _, _ := strings.Cut(wrong.Field, "."); field {
		case "":
			return errors.New(`not a JSON object; write one such as {"type":"coffee.order","body":{}}`)
		case "headers":
			return errors.New(`headers must be an object of strings; write it as in {"tenant":"42"}`)
		case "delay", "ttl":
			return fmt.Errorf(`%s must be a string with a unit; write it as in "30s"`, field)
		default:
			return fmt.Errorf("%s must be a string; put its value in quotes", field)
		}
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("not valid JSON (%v); check its quotes, commas and brackets", err) //nolint:errorlint // it must not pass for io.EOF
	}
	return err
}

// A field counts how often it is given, where package json would silently keep the last.
type field[T any] struct {
	value T
	times int
}

// UnmarshalJSON spares the commonest values a second scan.
func (f *field[T]) UnmarshalJSON(text []byte) error {
	f.times++
	switch value := any(&f.value).(type) {
	case *json.RawMessage:
		return value.UnmarshalJSON(text)
	case *string:
		if text[0] == '"' && !slices.Contains(text, '\\') {
			*value = string(text[1 : len(text)-1])
			return nil
		}
	}
	return json.Unmarshal(text, &f.value)
}

// once returns the value, and notes the field's name if it had several.
func (f *field[T]) once(name string, repeated *string) T {
	if f.times > 1 {
		*repeated = name
	}
	return f.value
}

// Members takes all the members of a JSON object, also those with the same name.
type Members[T any] map[memberName]T

// A memberName is equal to no other, being a pointer.
type memberName struct{ text *string }

func (n *memberName) UnmarshalText(text []byte) error {
	n.text = new(string(text))
	return nil
}

// ByName refuses two members whose names fold to the same. It calls a member a kind.
func (m Members[T]) ByName(kind string, fold func(string) string) (map[string]T, error) {
	if len(m) == 0 {
		return nil, nil
	}
	values := make(map[string]T, len(m))
	for written, value := range m {
		name := fold(*written.text)
		if _, taken := values[name]; taken {
			return nil, Repeated(kind, name)
		}
		values[name] = value
	}
	return values, nil
}

// Repeated refuses a field, header or parameter that has more than one value.
func Repeated(kind, name string) error {
	return refuse("the %s %.60q is given more than once, so it is unclear which value is meant; keep one", kind, name)
}
