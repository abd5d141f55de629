package serializer

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
)

func str(s string) string { return fmt.Sprintf(`s:%d:"%s";`, len(s), s) }

// object takes each property's name, and then its value.
func object(class string, properties ...string) string {
	text := fmt.Sprintf(`O:%d:"%s":%d:{`, len(class), class, len(properties)/2)
	for i := 0; i < len(properties); i += 2 {
		text += str(properties[i]) + properties[i+1]
	}
	return text + "}"
}

func stampList(class string, properties ...string) string {
	return str(class) + "a:1:{i:0;" + object(class, properties...) + "}"
}

// envelope numbers itself 1 and its stamps 2: with no stamps, the message is 3.
func envelope(message string, stamps ...string) string {
	const class = `Symfony\Component\Messenger\Envelope`
	text := object(class, "\x00"+class+"\x00stamps", fmt.Sprintf("a:%d:{%s}", len(stamps), strings.Join(stamps, "")), "\x00"+class+"\x00message", message)
	text = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`, "\x00", `\0`).Replace(text)
	if !transport.IsText([]byte(text)) {
		return base64.StdEncoding.EncodeToString([]byte(text))
	}
	return text
}

func holding(value string) string { return envelope(object(`App\Box`, "v", value)) }

func abbreviatedDate(zone string) string { return strings.Replace(date(zone), "i:3;", "i:2;", 1) }

func date(zone string) string {
	return object("DateTimeImmutable", "date", str("2024-07-01 08:00:00.250000"), "timezone_type", "i:3;", "timezone", str(zone))
}

var phpValues = map[string]string{
	"N;":                       `null`,
	"b:1;":                     `true`,
	"i:-9223372036854775808;":  `-9223372036854775808`,
	"d:1.5E-9;":                `1.5e-9`,
	str("it's \"☕\" \\0 \x00"): `"it's \"☕\" \\0 \u0000"`,
	str("\xff\x00"):            `{"base64":"/wA="}`,
	`E:10:"Colour:Red";`:       `"Red"`,
	"a:0:{}":                   `[]`,
	"a:2:{i:0;i:7;i:1;R:5;}":   `[7,7]`,
	"a:1:{i:3;b:0;}":           `{"3":false}`,
	date("Europe/Paris"):       `"2024-07-01T08:00:00.25+02:00"`,
	abbreviatedDate("CET"):     `"2024-07-01T08:00:00.25+01:00"`,
	abbreviatedDate("CEST"):    `"2024-07-01T08:00:00.25+02:00"`,
	abbreviatedDate("Z"):       `"2024-07-01T08:00:00.25+00:00"`,
	date("CET"):                `"2024-07-01T08:00:00.25+02:00"`,
	date("-03:30"):             `"2024-07-01T08:00:00.25-03:30"`,
	object("A", "\x00A\x00x", object("B"), "\x00*\x00y", "r:5;", "z", "r:6;"): `{"x":{},"y":{},"z":{}}`,
}

func TestPHPDataBecomesJSON(t *testing.T) {
	for value, want := range phpValues {
		d := Decode(Encoded{Body: []byte(holding(value))})
		if want = `{"v":` + want + `}`; d.Defect != nil || d.Type != `App\Box` || string(d.Body) != want {
			t.Errorf("%q gave a %s %s with the defect %v, want %s", value, d.Type, d.Body, d.Defect, want)
		}
	}
}

func TestWhatCannotBeReadKeepsItsBytes(t *testing.T) {
	bomb := "a:41:{i:0;" + str("laughter") // 5
	for i := 1; i <= 40; i++ {
		bomb += fmt.Sprintf("i:%d;a:2:{i:0;R:%d;i:1;R:%[2]d;}", i, 4+i)
	}
	box := map[string]string{"type": `App\Box`}
	for _, c := range []struct {
		body        string
		headers     map[string]string
		kind, cause string
	}{
		{holding(bomb + "}"), nil, `App\Box`, "once expanded"},
		{holding("r:3;"), nil, `App\Box`, "contains itself"},
		{holding(strings.Repeat("a:1:{i:0;", 600) + "N;" + strings.Repeat("}", 600)), nil, `App\Box`, "512 deep"},
		{holding("d:NAN;"), nil, `App\Box`, "not a number"},
		{holding(`C:3:"Old":2:{xy}`), nil, `App\Box`, "form of its own"},
		{holding("r:99;"), nil, `App\Box`, "earlier value"},
		{holding(`s:99999999999:"a";`), nil, `App\Box`, "more data"},
		{envelope("i:1;"), nil, UnknownType, "no message"},
		{"\xff\x00", nil, UnknownType, `no "type"`},
		{"<xml/>", box, `App\Box`, "not JSON"},
		{"{}", map[string]string{"type": "T", redeliveryStamp: "7"}, "T", "RedeliveryStamp"},
	} {
		d := Decode(Encoded{[]byte(c.body), maps.Clone(c.headers)})
		if d.Defect == nil || !strings.Contains(d.Defect.Error(), c.cause) || d.Type != c.kind || string(d.Body) != c.body {
			t.Errorf("got a %s with the defect %v, want a %s, %q and the same body", d.Type, d.Defect, c.kind, c.cause)
		}
		again := Reencode(d, transport.Record{})
		if string(again.Body) != c.body || !maps.Equal(again.Headers, c.headers) || JSON.Reads(&d.Message) || PHP.Reads(&d.Message) {
			t.Errorf("%s: it was written again with the headers %q, or PHP is said to read it", c.cause, again.Headers)
		}
	}
}

func failed(r transport.Record, text string) transport.Record {
	r.Failures++
	r.History = r.History.With(transport.Attempt{At: time.Unix(1_700_000_000, 0).UTC(), Host: "here", Error: text})
	return r
}

func TestStampsFollowTheRecord(t *testing.T) {
	const foreign = stampPrefix + `App\Tenant`
	d := Decode(Encoded{[]byte(`{"n": 1}`), map[string]string{
		"type": `App\Ping`, foreign: `[{"id":7}]`,
		redeliveryStamp: `[{"retryCount":2,"redeliveredAt":"2024-01-01T00:00:00+00:00"}]`,
		errorStamp:      `[{"exceptionMessage":"boom","flattenException":{"line":3}}]`,
	}})
	if d.Failures != 2 || d.History.Last().Error != "boom" {
		t.Fatalf("PHP's stamps gave the record %+v", d.Record)
	}
	record := failed(d.Record, "ours")
	retry := Reencode(d, record)
	if p, _ := pastOf(retry.Headers); p.RetryCount != 3 || p.ExceptionMessage != "ours" ||
		retry.Headers[foreign] != `[{"id":7}]` || !strings.Contains(retry.Headers[errorStamp], `"line":3`) || string(retry.Body) != `{"n": 1}` {
		t.Errorf("the retry is %s %q", retry.Body, retry.Headers)
	}

	d, record.Origin = Decode(retry), "async"
	letter := Reencode(d, record)
	if p, _ := pastOf(letter.Headers); p.RetryCount != 0 || p.OriginalReceiverName != "async" {
		t.Errorf("the dead letter has the stamps %+v", p)
	}
	if got := Decode(Encoded{letter.Body, maps.Clone(letter.Headers)}).Record; marshal(got) != marshal(record) {
		t.Errorf("the dead letter has the record %+v, want %+v", got, record)
	}

	appendStamp(letter.Headers, redeliveryStamp, redelivery{RetryCount: 1})
	if got := Decode(letter); got.Failures != 1 || got.Origin != "async" {
		t.Errorf("after a retry by PHP that kept our header, the record is %+v", got.Record)
	}
}

func TestPHPBodyIsNeverRewritten(t *testing.T) {
	body := envelope(object(`App\Ping`, "text", str(strings.Repeat("x", 2*transport.MaxHeaders))),
		stampList(symfonyStamps+"RedeliveryStamp", "retryCount", "i:1;"), stampList(`App\Tenant`, "id", "i:7;"))
	d := Decode(Encoded{Body: []byte(body)})
	if d.Failures != 1 || d.Headers[stampPrefix+`App\Tenant`] != `[{"id":7}]` {
		t.Errorf("got %d failures and the tenant %q", d.Failures, d.Headers[stampPrefix+`App\Tenant`])
	}
	d.Crashes = 4
	retry := Reencode(d, failed(d.Record, "ours"))
	if string(retry.Body) != body || len(retry.Headers) != 1 {
		t.Errorf("the retry has another body, or the headers %.200q", retry.Headers)
	}
	if d = Decode(retry); d.Failures != 2 || d.Crashes != 4 {
		t.Errorf("the retry has %d failures and %d crashes, want 2 and 4", d.Failures, d.Crashes)
	}

	revived := transport.Message{Queue: "async", Type: d.Type, Body: d.Body, Headers: d.Headers}
	again, err := PHP.Encode(&revived)
	if err != nil || string(again.Body) != body || Decode(again).Failures != 0 {
		t.Errorf("sent again from another store, it has another body or old failures: %v", err)
	}
	if JSON.check(&revived) == nil {
		t.Error("a JSON queue took a message in PHP's format")
	}
}

func TestRefusesWhatPHPWouldDelete(t *testing.T) {
	for cause, c := range map[string]struct {
		format       Format
		body, header string
	}{
		"native serializer": {PHP, "{}", "a"},
		"null":              {JSON, "null", "a"},
		"is taken":          {JSON, "{}", "type"},
		"array of stamps":   {JSON, "{}", redeliveryStamp},
	} {
		m := transport.Message{Queue: "q", Type: "T", Body: []byte(c.body), Headers: map[string]string{c.header: "x"}}
		if _, err := c.format.Encode(&m); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}

func TestNilSlicesAndMapsBecomeEmpty(t *testing.T) {
	type line struct{ Tags []string }
	type order struct {
		line
		Lines   []*line
		ByName  map[string]line
		None    map[string]int
		Note    *string
		Extra   any
		Raw     json.RawMessage
		Omitted []int `json:",omitempty"`
	}
	build := func() *order {
		return &order{Lines: []*line{{}, nil}, ByName: map[string]line{"a": {}}, Extra: line{}}
	}
	value := build()
	m := transport.Message{Queue: "q", Type: "T", Body: []byte(marshal(value))}
	const want = `{"Tags":[],"Lines":[{"Tags":[]},null],"ByName":{"a":{"Tags":[]}},"None":{},"Note":null,"Extra":{"Tags":[]},"Raw":null}`
	if err := JSON.Adapt(&m, value); err != nil || string(m.Body) != want {
		t.Errorf("got %s and %v, want %s", m.Body, err, want)
	}
	if !reflect.DeepEqual(value, build()) {
		t.Error("the caller's value was changed")
	}
}

func TestEmptyArrayIsAnEmptyObject(t *testing.T) {
	d := Decode(Encoded{[]byte("[]"), map[string]string{"type": `App\Nothing`}})
	if string(d.Body) != "{}" || string(Reencode(d, d.Record).Body) != "[]" {
		t.Errorf("a message with no fields has the body %s", d.Body)
	}
	var maps []Map[int]
	if err := json.Unmarshal([]byte(`[[],{"a":1}]`), &maps); err != nil || len(maps[0]) != 0 || maps[1]["a"] != 1 {
		t.Errorf("got %v and %v", maps, err)
	}
}

func FuzzDecode(f *testing.F) {
	for value := range phpValues {
		f.Add(value, holding(value), `[{"retryCount":1}]`)
	}
	f.Fuzz(func(t *testing.T, value, whole, stamps string) {
		for _, body := range []string{holding(value), whole} {
			d := Decode(Encoded{[]byte(body), map[string]string{"type": "T", redeliveryStamp: stamps}})
			if d.Defect == nil && !json.Valid(d.Body) {
				t.Fatalf("the body %q is not JSON", d.Body)
			}
			again := Reencode(d, failed(d.Record, "boom"))
			if string(again.Body) != body || Decode(again).Failures != max(d.Failures+1, 0) {
				t.Fatalf("the retry is %q %q", again.Body, again.Headers)
			}
		}
	})
}
