package redis

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	redigo "github.com/gomodule/redigo/redis"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/serializer"
)

// field is the one field of an entry.
const field = "message"

// A parcel is a message ready to store.
type parcel struct {
	key   string // a stream, or with a delay a sorted set
	delay int64  // in milliseconds
	value string
}

func (l *layout) pack(id string, e serializer.Encoded, delay int64) parcel {
	text := seal(id, e)
	switch {
	case delay > 0:
		return parcel{l.delayed(), delay, text}
	case l.wrapped:
		return parcel{l.stream, 0, "s:" + strconv.Itoa(len(text)) + `:"` + text + `";`}
	}
	return parcel{l.stream, 0, text}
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
	if ok = ok && found; !ok {
		encoded, id = serializer.Encoded{Body: value}, ""
	}
	d := serializer.Decode(encoded)
	if !ok {
		serializer.SetDefect(d, errNoEnvelope)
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

// timeOf returns when an entry joined its stream.
func timeOf(id string) time.Time {
	text, _, _ := strings.Cut(id, "-")
	milliseconds, _ := strconv.ParseInt(text, 10, 64) // Redis wrote it
	return time.UnixMilli(milliseconds)
}
