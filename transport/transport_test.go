package transport_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
)

func TestCheckNamesTheLimitThatIsBroken(t *testing.T) {
	type message = transport.Message
	for want, spoil := range map[string]func(*message){
		"the queue name is empty":   func(m *message) { m.Queue = "" },
		"the type is empty":         func(m *message) { m.Type = "" },
		"limit of 190 characters":   func(m *message) { m.Type += "x" },
		"limit of 16 MiB":           func(m *message) { m.Body = make([]byte, transport.MaxBody+1) },
		"the body is not UTF-8":     func(m *message) { m.Body = []byte("\xff") },
		"NUL byte: encode":          func(m *message) { m.Body = []byte("\x00") },
		"limit of 64 KiB":           func(m *message) { m.Headers["b"] = "" },
		"a header has no name":      func(m *message) { m.Headers = map[string]string{"": "x"} },
		`header "a" is not UTF-8`:   func(m *message) { m.Headers["a"] = "\x00" },
		"the key is empty":          func(m *message) { m.KeyMode = transport.Unique },
		`the key "\x00" is not`:     func(m *message) { m.Key, m.KeyMode = "\x00", transport.Latest },
		`unknown key mode ""`:       func(m *message) { m.Key = "k" },
		`unknown key mode "newest"`: func(m *message) { m.Key, m.KeyMode = "k", "newest" },
		"the delay -1s is negative": func(m *message) { m.Delay = -time.Second },
		"the TTL -1s is negative":   func(m *message) { m.TTL = -time.Second },
		"limit of 100 years":        func(m *message) { m.DueAt = time.Now().AddDate(500, 0, 0) },
	} {
		atTheLimits := message{
			Queue: "q", Type: strings.Repeat("é", transport.MaxName), TTL: transport.MaxWait,
			Headers: map[string]string{"a": strings.Repeat("x", transport.MaxHeaders-1)},
		}
		if err := atTheLimits.Check(); err != nil {
			t.Fatal(err)
		}
		m := atTheLimits
		spoil(&m)
		if err := m.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if m.Origin = "elsewhere"; m.Queue != "" && m.Check() != nil {
			t.Errorf("a dead letter was refused: %v", m.Check())
		}
	}
}

// Fault 13: thousands of long errors leave a history of bounded size.
func TestHistoryKeepsTheFirstAndTheLatestFew(t *testing.T) {
	var history transport.History
	long := strings.Repeat("x", 10_000)
	for i := range 5000 {
		history = history.With(transport.Attempt{Error: fmt.Sprint("failure ", i, long, " the cause"), Stack: long})
	}
	stored, err := json.Marshal(history)
	if err != nil || len(stored) > 24<<10 {
		t.Errorf("the history takes %d bytes: %v", len(stored), err)
	}
	first, last := history[0], history.Last()
	if !strings.HasPrefix(first.Error, "failure 0x") || !strings.HasPrefix(last.Error, "failure 4999x") || !strings.HasSuffix(last.Error, "the cause") {
		t.Errorf("it runs from %.20q to %.20q", first.Error, last.Error)
	}
	if history.With(transport.Attempt{Stack: "newer"}); first.Stack != "" || history.Last().Stack == "" {
		t.Error("want only the latest stack, and the old history left alone")
	}
}

func FuzzCleanText(f *testing.F) {
	f.Add("plain", uint8(0))
	f.Add("a\x00b\xffc"+strings.Repeat("☕", 20), uint8(9))
	f.Fuzz(func(t *testing.T, text string, extra uint8) {
		limit := 16 + int(extra)
		clean := transport.CleanText(text, limit)
		if len(clean) > limit || !transport.IsText([]byte(clean)) {
			t.Errorf("%q became %q within %d bytes", text, clean, limit)
		}
		if len(text) <= limit && transport.IsText([]byte(text)) && clean != text {
			t.Errorf("%q was fit, yet became %q", text, clean)
		}
	})
}

func ExampleMessage_Needs() {
	m := transport.Message{Key: "user-7", KeyMode: transport.Ordered, TTL: time.Hour}
	store := transport.Atomic | transport.TTL
	fmt.Println("needs:", m.Needs())
	fmt.Println("lacks:", m.Needs()&^store)
	// Output:
	// needs: keys, TTL
	// lacks: keys
}
