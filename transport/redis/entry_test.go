package redis

import (
	"bytes"
	"encoding/json"
	"maps"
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

// What open takes, encoding/json takes too, and reads alike.
func FuzzEnvelope(f *testing.F) {
	for _, seed := range []string{
		`{"body":"{\"a\":\"\u00e9\ud83d\ude00\/\"}","headers":{"type":"App\\Order"},"uniqid":"1"}`,
		` { "headers" : [ ] , "more" : [ { } ] , "body" : "" } `, `{"body":"a","body":"b","headers":{"n":1}}`,
		`{"body":"a"} {}`, `{"body":"a"`, `{"body":"a",}`, `{"body":null}`, `{"body":"\ud83d"}`, `["body","a"]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, _, ok := open(text)
		if !ok {
			return
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(text, &members); err != nil {
			t.Fatal(err)
		}
		var want envelope
		if err := json.Unmarshal(members["body"], &want.Body); err != nil || members["base64"] == nil && want.Body != string(got.Body) {
			t.Errorf("the body is %q, want %q (%v)", got.Body, want.Body, err)
		}
		if json.Unmarshal(members["headers"], &want.Headers) == nil && !bytes.Contains(text, []byte("null")) && !maps.Equal(got.Headers, want.Headers) {
			t.Errorf("the headers are %q, want %q", got.Headers, want.Headers)
		}
	})
}

func TestAnEnvelopeIsReadHoweverItIsWritten(t *testing.T) {
	for _, text := range []string{
		`{"body":"é/","headers":[]}`, `{"headers":{"n":1},"body":"\u00e9\/"}`, ` { "more" : [ { } ] , "body" : "é/" } `,
		`{"body":"w6kv","headers":null,"base64":true}`,
	} {
		if e, _, ok := open([]byte(text)); !ok || string(e.Body) != "é/" {
			t.Errorf("%s: got %q, %v", text, e.Body, ok)
		}
	}
}
