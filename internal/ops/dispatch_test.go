package ops

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/memory"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func newDispatchBus(t testing.TB, dsn string) (*messenger.Bus, *sqlqueue.Store) {
	t.Helper()
	store, err := sqlqueue.Open(dsn, sqlqueue.Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	bus, err := messenger.New(messenger.Options{
		Transports: []messenger.Transport{{Name: "async", Store: store}, {Name: "inline"}, {Name: "brief", Store: memory.New(memory.Options{})}},
		Routes:     []messenger.Route{{Type: "a", Transports: []string{"async"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return bus, store
}

func requestBodies(text string) (bodies []string, err error) {
	err = eachRequest(strings.NewReader(text), func(r *DispatchRequest) error {
		bodies = append(bodies, string(r.Body))
		return nil
	})
	return bodies, err
}

func TestAFileGivesTheSameBodiesHoweverItWasSaved(t *testing.T) {
	want := []string{`{"z": 1.50,  "a":"<é\u00e9>"}`, `12345678901234567890`}
	first, second := `{"type":"a","body":`+want[0]+`}`, `{"body":`+want[1]+`,"type":"a"}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + "\r\n" + second)
	for name, text := range map[string]string{
		"lines":           first + "\n" + second + "\n",
		"byte-order mark": "\ufeff" + first + "\n" + second,
		"blank lines":     "\r\n" + first + "\r\n \r\n" + second + "\r\n\r\n",
		"array":           "\n [\n  " + first + ",\n  " + second + "\n]\n",
		"UTF-16":          utf16,
	} {
		if got, err := requestBodies(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestABadRequestIsNamedByItsLine(t *testing.T) {
	bus, _ := newDispatchBus(t, testenv.SQLite(t))
	const good = `{"type":"a"}`
	for bad, want := range map[string]string{
		`{"type":"a"`:                                           "not valid JSON",
		`"a"`:                                                   "not a JSON object",
		`{}`:                                                    "no type",
		`{"type":"a "}`:                                         "ends with a space",
		`{"type":"b"}`:                                          "no route",
		"{\"type\":\"a\",\"key\":\"caf\xe9\"}":                  "not UTF-8",
		`{"type":"a","bdoy":1}`:                                 `did you mean "body"`,
		`{"type":"b","type":"a"}`:                               `the field "type" is given more than once`,
		`{"type":"a","body":1,"Body":null}`:                     `the field "body" is given more than once`,
		`{"type":"a","key":"","k\u0065y":"k"}`:                  `the field "key" is given more than once`,
		`{"type":"a","headers":{"n":"1","n":""}}`:               `the header "n" is given more than once`,
		`{"type":"a","delay":5}`:                                "with a unit",
		`{"type":"a","delay":"5"}`:                              "needs its unit",
		`{"type":"a","at":"2030-01-01"}`:                        "with its zone",
		`{"type":"a","at":"x","delay":"1s"}`:                    "only one",
		`{"type":"a","ttl":"0"}`:                                "no time",
		`{"type":"a","key":7}`:                                  "in quotes",
		`{"type":"a","key_mode":"latest"}`:                      "give a key",
		`{"type":"a","key_mode":"uniq"}`:                        `did you mean "unique"`,
		`{"type":"a","headers":{"n":1}}`:                        "object of strings",
		`{"type":"a","transport":"asnyc"}`:                      `did you mean "async"`,
		`{"type":"a","transport":"inline"}`:                     "one Go program",
		`{"type":"a","transport":"brief"}`:                      "one Go program",
		`{"type":"a","key":"` + strings.Repeat("k", 191) + `"}`: "190",
	} {
		for _, text := range []string{good + "\n\n" + bad + "\n" + good, "[" + good + ",\n\n" + bad + ",\n" + good + "]"} {
			_, err := CheckDispatchFile(t.Context(), bus, strings.NewReader(text))
			if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v; want line 3 and %q", text, err, want)
			}
		}
	}
}

func TestAFileThatIsCutShortOrRunsOnIsRefused(t *testing.T) {
	for _, text := range []string{`[{"type":"a"}`, `[{"type":"a"},`, `[{"type":"a"},]`, `{"type":"a"}]`, `[] {"type":"a"}`, `{"type":`, `{"type":"a"},`} {
		if _, err := requestBodies(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// endlessLine is a request whose body never ends.
type endlessLine struct{}

func (endlessLine) ReadAt(p []byte, offset int64) (int, error) {
	if offset > 2*transport.MaxBody {
		return 0, io.ErrNoProgress
	}
	if copy(p, bytes.Repeat([]byte("x"), len(p))); offset == 0 {
		copy(p, `{"body":"`)
	}
	return len(p), nil
}

func TestALinePastTheLimitIsNotReadToItsEnd(t *testing.T) {
	if err := eachRequest(endlessLine{}, nil); err == nil || !strings.Contains(err.Error(), "line 1: the message is past the limit") {
		t.Error(err)
	}
}

func TestARequestBecomesStamps(t *testing.T) {
	bus, _ := newDispatchBus(t, testenv.SQLite(t))
	r := DispatchRequest{Type: "b", Transport: "async", At: "2030-01-31 10:00:00+01:00", TTL: "2d", Key: "k", Headers: map[string]string{"n": "1"}}
	e, err := r.Envelope(bus)
	if err != nil {
		t.Fatal(err)
	}
	due, _ := messenger.StampOf[messenger.DelayStamp](e)
	ttl, _ := messenger.StampOf[messenger.TTLStamp](e)
	key, _ := messenger.StampOf[messenger.KeyStamp](e)
	if !due.At.Equal(time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)) || ttl.TTL != 48*time.Hour || key != messenger.InOrder("k") || e.Header("n") != "1" {
		t.Errorf("the stamps are %+v", e.Stamps)
	}
}

func TestAFileIsSentWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		bus, store := newDispatchBus(t, dsn)
		const count = 2*dispatchChunkCount + 1
		var file strings.Builder
		for i := range count {
			fmt.Fprintf(&file, `{"type":"a","body":%d}`+"\n", i)
		}
		wantStored := func(when string, want int64) {
			t.Helper()
			if depths, err := store.Depth(t.Context(), []string{"async"}); err != nil || depths[0].Due != want {
				t.Errorf("%s: got %+v, %v; want %d messages", when, depths, err, want)
			}
		}

		if DispatchFile(t.Context(), bus, store, strings.NewReader(file.String()+"{"), func(*messenger.Envelope) {}) == nil {
			t.Error("a bad last line was accepted")
		}
		wantStored("after a bad last line", 0)
		ctx, cancel := context.WithCancel(t.Context())
		if DispatchFile(ctx, bus, store, strings.NewReader(file.String()), func(*messenger.Envelope) { cancel() }) == nil {
			t.Error("an interruption went unnoticed")
		}
		wantStored("after an interruption", 0)

		next := 0
		err := DispatchFile(t.Context(), bus, store, strings.NewReader(file.String()), func(e *messenger.Envelope) {
			if body, _ := e.Body(); string(body) == fmt.Sprint(next) && e.ID() != "" {
				next++
			}
		})
		if err != nil || next != count {
			t.Errorf("%d were sent in order: %v", next, err)
		}
		wantStored("in the end", count)
	})
}

func FuzzDispatchFile(f *testing.F) {
	for _, seed := range []string{
		`{"type":"a","body":{"n":1},"delay":"1s","key":"k","key_mode":"latest","headers":{"a":"b"}}`,
		"\ufeff[{\"type\":\"a\",\"at\":\"2030-01-01T00:00:00Z\"},\r\n{\"type\":\"a\",\"ttl\":\"1h\"}]", "\xff\xfe{\x00}\x00",
	} {
		f.Add(seed)
	}
	bus, _ := newDispatchBus(f, testenv.SQLite(f))
	f.Fuzz(func(t *testing.T, text string) {
		count, err := CheckDispatchFile(t.Context(), bus, strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") || strings.Contains(err.Error(), "\n") {
				t.Errorf("the error is not one line that names a line: %q", err)
			}
			return
		}
		bodies, _ := requestBodies(text)
		if len(bodies) != count || slices.ContainsFunc(bodies, func(body string) bool { return body != "" && !json.Valid([]byte(body)) }) {
			t.Errorf("%d requests passed, with the bodies %q", count, bodies)
		}
	})
}
