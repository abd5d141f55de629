// Package serializer reads and writes Symfony Messenger's formats, for any
// store that shares its queues with PHP.
//
// A store calls [Format.Encode] to send, [Decode] to claim, and [Reencode] to
// put a delivery back with a new record. A decoded message carries all that it
// takes to write it again, so it can pass through another store on its way.
package serializer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/messenger/messenger/transport"
)

// A Format is the serializer with which PHP reads a queue. The zero value is JSON.
type Format string

// The formats.
const (
	JSON Format = "json" // messenger.transport.symfony_serializer
	PHP  Format = "php"  // messenger.transport.native_php_serializer, which we only read
)

// Encoded is a message as Symfony's transports keep it.
type Encoded struct {
	Body    []byte
	Headers map[string]string
}

const (
	typeHeader        = "type"
	contentTypeHeader = "Content-Type"
	contentType       = "application/json"

	// carriedBody holds the stored body of a message whose handlers get another.
	carriedBody = transport.Carried + "Body"
	// carriedDefect marks a message that we could not read, and holds the reason.
	carriedDefect = transport.Carried + "Defect"

	// UnknownType is the type of a message that does not say what it is.
	UnknownType = "(unknown)"
)

// Decode reads a message in either format, and its handlers get JSON. The store
// fills in the id, the queue and the times. What cannot be read has a Defect,
// with its body as it was. Decode takes over e's memory.
func Decode(e Encoded) *transport.Delivery {
	d := &transport.Delivery{Message: transport.Message{Type: e.Headers[typeHeader], Body: e.Body, Headers: e.Headers}}
	if d.Headers == nil {
		d.Headers = map[string]string{}
	}
	read := readJSON
	if isPHP(e.Body) {
		read = readPHP
	}
	past, err := read(d)
	readRecord(d, past)
	if err != nil {
		SetDefect(d, err)
	}
	return d
}

// SetDefect marks a delivery as unreadable, for a fault that its store found.
func SetDefect(d *transport.Delivery, err error) {
	d.Defect = err
	d.Headers[carriedDefect] = transport.CleanText(err.Error(), 200)
	if d.Type == "" {
		d.Type = UnknownType
	}
}

func readJSON(d *transport.Delivery) (past, error) {
	if d.Type == "" {
		return past{}, errors.New(`the message has no "type" header, and is not in the format of PHP's serializer`)
	}
	if !isJSON(d.Body) {
		return past{}, errors.New("the body is not JSON")
	}
	past, err := pastOf(d.Headers)
	if err != nil {
		return past, err
	}
	delete(d.Headers, typeHeader)
	if d.Headers[contentTypeHeader] == contentType {
		delete(d.Headers, contentTypeHeader)
	}
	rename(d.Headers, errorStamp, transport.Carried+errorStamp)  // 10 KB for each error
	if string(d.Body) == "[]" && strings.Contains(d.Type, `\`) { // how PHP writes a class with no fields
		d.Headers[carriedBody], d.Body = "[]", []byte("{}")
	}
	return past, nil
}

// isJSON is json.Valid in less time, which counts as every claim waits for it.
func isJSON(body []byte) bool {
	return jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// Encode writes a message for a queue that PHP reads in format f. It refuses
// one that breaks a limit, or that PHP would delete. A dead letter is never
// refused: see [Format.Reads].
func (f Format) Encode(m *transport.Message) (Encoded, error) {
	if err := f.check(m); err != nil {
		return Encoded{}, err
	}
	return encode(m, counts{}), nil
}

// Reencode writes a delivery again with a new record, for a retry or as a dead
// letter. Its body, its crash counts and the stamps of others stay as they are.
func Reencode(d *transport.Delivery, record transport.Record) Encoded {
	m := d.Message
	m.Record = record
	return encode(&m, counts{Crashes: d.Crashes, LoneCrashes: d.LoneCrashes})
}

func encode(m *transport.Message, crashes counts) Encoded {
	e := Encoded{Body: m.Body, Headers: make(map[string]string, len(m.Headers)+2)}
	maps.Copy(e.Headers, m.Headers)
	if body, ok := m.Headers[carriedBody]; ok {
		e.Body = []byte(body)
	}
	rename(e.Headers, transport.Carried+errorStamp, errorStamp)
	delete(e.Headers, carriedBody)
	delete(e.Headers, carriedDefect)

	var stamped past
	switch formatOf(m) {
	case JSON:
		e.Headers[typeHeader] = m.Type
		if _, own := e.Headers[contentTypeHeader]; !own {
			e.Headers[contentTypeHeader] = contentType
		}
		stamped = stamp(e.Headers, m.Record)
	case PHP:
		maps.DeleteFunc(e.Headers, func(name, _ string) bool { return strings.HasPrefix(name, stampPrefix) })
		stamped = pastOfPHP(e.Body)
	}
	writeRecord(e.Headers, m.Record, crashes, stamped)
	return e
}

// formatOf returns the format in which m is written, or none if it has a defect.
func formatOf(m *transport.Message) Format {
	if _, defective := m.Headers[carriedDefect]; defective {
		return ""
	}
	if body, ok := m.Headers[carriedBody]; ok && body != "[]" {
		return PHP
	}
	return JSON
}

// Reads reports whether PHP can read m from a queue in format f. It deletes
// what it cannot, so a store keeps such a dead letter out of its reach.
func (f Format) Reads(m *transport.Message) bool {
	if f == PHP {
		return formatOf(m) == PHP
	}
	return formatOf(m) == JSON && isJSON(m.Body)
}

// check reports why [Format.Encode] would refuse m.
func (f Format) check(m *transport.Message) error {
	if err := m.Check(); err != nil || m.Origin != "" {
		return err
	}
	switch own := formatOf(m); {
	case own == "":
		return fmt.Errorf("PHP would delete this message, as %s", m.Headers[carriedDefect])
	case own == JSON && f == PHP:
		return fmt.Errorf("PHP reads transport %q with its native serializer, and would delete a JSON message: "+
			"give the transport serializer: messenger.transport.symfony_serializer in messenger.yaml", m.Queue)
	case own == PHP && f != PHP:
		return fmt.Errorf("PHP reads transport %q as JSON, and would delete a message in its native format", m.Queue)
	case bytes.Equal(m.Body, []byte("null")):
		return errors.New("PHP would delete a message whose body is null: send an object")
	}
	return checkHeaders(m.Headers)
}

func checkHeaders(headers map[string]string) error {
	for name, value := range headers {
		if name == typeHeader || name == recordHeader {
			return fmt.Errorf("the header %q is taken in Symfony's format: choose another name", name)
		}
		if strings.HasPrefix(name, stampPrefix) && json.Unmarshal([]byte(value), new([]json.RawMessage)) != nil {
			return fmt.Errorf("PHP would delete the message, as its header %q is not a JSON array of stamps", name)
		}
	}
	return nil
}

func rename(headers map[string]string, from, to string) {
	if value, ok := headers[from]; ok {
		headers[to] = value
		delete(headers, from)
	}
}
