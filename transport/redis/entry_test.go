package redis

import (
	"bytes"
	"testing"

	"github.com/messenger/messenger/transport/serializer"
)

// Whatever an entry holds, its body survives being written again.
func FuzzEntry(f *testing.F) {
	for _, seed := range []string{`s:39:"{"body":"{}","headers":{"type":"order"}}";`, `{"body":"x","headers":[]}`, "s:", "\xff\x00", "null"} {
		f.Add(seed)
	}
	l := &layout{wrapped: true}
	read := func(value string) entry {
		return entry{"1-0", []any{[]byte(field), []byte(value)}}
	}
	f.Fuzz(func(t *testing.T, value string) {
		first := l.unpack(read(value))
		second := l.unpack(read(l.pack(first.ID, serializer.Reencode(first, first.Record), 0).value))
		if !bytes.Equal(first.Body, second.Body) || first.ID != second.ID {
			t.Errorf("%s %q became %s %q", first.ID, first.Body, second.ID, second.Body)
		}
	})
}
