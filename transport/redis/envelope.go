package redis

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/serializer"
)

// An envelope is Messenger's JSON around a message.
type envelope struct {
	Body    string            `json:"body"`
	Headers map[string]string `json:"headers"`
	// ID keeps equal messages apart in the sorted set. We also keep it through retries.
	ID string `json:"uniqid,omitempty"`
	// Base64 marks a body that is not text, which only an unreadable message has.
	Base64 bool `json:"base64,omitempty"`
}

var errNoEnvelope = errors.New(`the entry has no field "message" with a body and headers in JSON`)

func seal(id string, e serializer.Encoded) string {
	sealed := envelope{Body: string(e.Body), Headers: e.Headers, ID: id, Base64: !utf8.Valid(e.Body)}
	if sealed.Base64 {
		sealed.Body = base64.StdEncoding.EncodeToString(e.Body)
	}
	text, _ := json.Marshal(sealed) // strings always encode
	return string(text)
}

// open reads an envelope by its tokens. Unmarshalling would take a quarter of a drain's time.
func open(text []byte) (e serializer.Encoded, id string, ok bool) {
	var body, headers jsontext.Value
	var binary bool
	isObject := eachMember(text, func(name string, value jsontext.Value) {
		switch name {
		case "body":
			body = value
		case "headers":
			headers = value
		case "uniqid":
			id, _ = unquote(value)
		case "base64":
			binary = value.Kind() == 't'
		}
	})
	var err error
	if e.Body, err = jsontext.AppendUnquote(make([]byte, 0, len(body)), body); err == nil && binary {
		e.Body, err = base64.StdEncoding.AppendDecode(nil, e.Body)
	}
	if err == nil && headers != nil {
		e.Headers, err = openHeaders(headers)
	}
	return e, id, isObject && err == nil
}

func openHeaders(text []byte) (map[string]string, error) {
	headers, allText := map[string]string{}, true
	isObject := eachMember(text, func(name string, value jsontext.Value) {
		text, isText := unquote(value)
		headers[name], allText = text, allText && isText
	})
	if !isObject || !allText { // such as PHP's [] for no headers
		return transport.DecodeHeaders(string(text))
	}
	return headers, nil
}

func unquote(value jsontext.Value) (string, bool) {
	text, err := jsontext.AppendUnquote(make([]byte, 0, 64), value)
	return string(text), err == nil
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// eachMember reports whether text is one JSON object. The values are parts of text.
func eachMember(text []byte, visit func(name string, value jsontext.Value)) bool {
	d := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(d)
	d.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	if start, err := d.ReadToken(); err != nil || start.Kind() != '{' {
		return false
	}
	for {
		token, err := d.ReadToken()
		if err != nil {
			return false
		}
		if token.Kind() == '}' {
			_, err = d.ReadToken()
			return errors.Is(err, io.EOF)
		}
		name := token.String()
		value, err := d.ReadValue()
		if err != nil {
			return false
		}
		end := int(d.InputOffset())
		visit(name, text[end-len(value):end])
	}
}
