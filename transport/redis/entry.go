package redis

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/serializer"
)

// field is the one field of an entry.
const field = "message"

// An envelope is Messenger's JSON around a message.
type envelope[Headers any] struct {
	Body    *string `json:"body"`
	Headers Headers `json:"headers"`
	// ID keeps equal messages apart in the sorted set. We also keep it through retries.
	ID string `json:"uniqid,omitempty"`
	// Base64 marks a body that is not text, which only an unreadable message has.
	Base64 bool `json:"base64,omitempty"`
}

// A parcel is a message ready to store.
type parcel struct {
	key   string // a stream, or with a delay a sorted set
	delay int64  // in milliseconds
	value string
}

func (l *layout) pack(id string, e serializer.Encoded, delay int64) parcel {
	body := string(e.Body)
	binary := !utf8.ValidString(body)
	if binary {
		body = base64.StdEncoding.EncodeToString(e.Body)
	}
	text, _ := json.Marshal(envelope[map[string]string]{&body, e.Headers, id, binary}) // strings always encode
	switch {
	case delay > 0:
		return parcel{l.delayed(), delay, string(text)}
	case l.wrapped:
		return parcel{l.stream, 0, "s:" + strconv.Itoa(len(text)) + `:"` + string(text) + `";`}
	}
	return parcel{l.stream, 0, string(text)}
}

// unpackAll uses all cores, as decoding is most of the time that a large claim takes.
func (l *layout) unpackAll(entries []entry) []*transport.Delivery {
	const share = 125
	deliveries := make([]*transport.Delivery, len(entries))
	var decoding sync.WaitGroup
	for from := 0; from < len(entries); from += share {
		decoding.Go(func() {
			for i := from; i < min(from+share, len(entries)); i++ {
				deliveries[i] = l.unpack(entries[i])
			}
		})
	}
	decoding.Wait()
	return deliveries
}

// unpack reads an entry. One that is not Messenger's has a defect, and is kept whole as the body.
func (l *layout) unpack(e entry) *transport.Delivery {
	value, found := e.value()
	encoded, id, ok := open(unwrap(value))
	if !ok || !found {
		encoded = serializer.Encoded{Body: value}
	}
	d := serializer.Decode(encoded)
	if !ok || !found {
		serializer.SetDefect(d, errors.New(`the entry has no field "message" with a body and headers in JSON`))
	}
	d.Queue, d.ID, d.CreatedAt = l.name, cmp.Or(id, e.id), timeOf(e.id)
	d.DueAt = d.CreatedAt
	return d
}

// value returns the entry's message, or if it has none, all its fields as JSON.
func (e entry) value() (value []byte, found bool) {
	for pair := range slices.Chunk(e.fields, 2) {
		if name, _ := pair[0].([]byte); string(name) == field {
			value, found = pair[1].([]byte)
			return value, found
		}
	}
	fields, _ := redigo.StringMap(e.fields, nil) // a stream holds only strings,
	value, _ = json.Marshal(fields)              // which always encode
	return value, false
}

// unwrap undoes PHP's serialize() of a string.
func unwrap(value []byte) []byte {
	if bytes.HasPrefix(value, []byte("s:")) {
		_, value, _ = bytes.Cut(bytes.TrimSuffix(value, []byte(`";`)), []byte(`:"`))
	}
	return value
}

func open(text []byte) (e serializer.Encoded, id string, ok bool) {
	var read envelope[map[string]string]
	err := json.Unmarshal(text, &read)
	if _, odd := errors.AsType[*json.UnmarshalTypeError](err); odd { // such as PHP's [] for no headers
		var loose envelope[json.RawMessage]
		if err = json.Unmarshal(text, &loose); err == nil {
			read.Headers, err = transport.DecodeHeaders(string(loose.Headers))
		}
	}
	if err != nil || read.Body == nil || !utf8.Valid(text) {
		return e, "", false
	}
	if e = (serializer.Encoded{Body: []byte(*read.Body), Headers: read.Headers}); read.Base64 {
		e.Body, err = base64.StdEncoding.DecodeString(*read.Body)
	}
	return e, read.ID, err == nil
}

// timeOf returns when an entry joined its stream.
func timeOf(id string) time.Time {
	text, _, _ := strings.Cut(id, "-")
	milliseconds, _ := strconv.ParseInt(text, 10, 64) // Redis wrote it
	return time.UnixMilli(milliseconds)
}
