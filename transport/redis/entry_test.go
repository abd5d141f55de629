package redis

import (
	"bytes"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/messenger/messenger/transport/serializer"
)

// Whatever an entry holds, its body survives being written again.
func FuzzEntry(f *testing.F) {
	for _, seed := range []string{`s:39:"{"body":"{}","headers":{"type":"order"}}";`, `{"body":"x","headers":[]}`, "s:", "\xff\x00", "null"} {
		f.Add(seed)
	}
	l := &layout{wrapped: true}
	read := func(value string) goredis.XMessage {
		return goredis.XMessage{ID: "1-0", Values: map[string]any{field: value}}
	}
	f.Fuzz(func(t *testing.T, value string) {
		first := l.unpack(read(value))
		second := l.unpack(read(l.pack(first.ID, serializer.Reencode(first, first.Record), 0).value))
		if !bytes.Equal(first.Body, second.Body) || first.ID != second.ID {
			t.Errorf("%s %q became %s %q", first.ID, first.Body, second.ID, second.Body)
		}
	})
}
