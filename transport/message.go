package transport

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits on a message.
const (
	MaxBody    = 16 << 20 // bytes
	MaxHeaders = 64 << 10 // bytes, names and values together
	MaxName    = 190      // characters of a type, key or queue name

	// MaxWait bounds delays and TTLs to what every store can add to its clock.
	MaxWait = 100 * 365 * 24 * time.Hour
)

// KeyMode says how the messages of one queue with the same key get along.
type KeyMode string

// The key modes.
const (
	// Ordered messages run one at a time, in the order of their ids.
	Ordered KeyMode = "ordered"
	// Latest is as Ordered, but a newer message of the same type replaces
	// those that are not running.
	Latest KeyMode = "latest"
	// Unique drops a second message of the same type until the first is done or dead.
	Unique KeyMode = "unique"
)

// A Message is what a store keeps.
type Message struct {
	Queue   string
	Type    string
	Body    []byte
	Headers map[string]string

	Key     string
	KeyMode KeyMode // set if and only if Key is

	// The message is due after Delay, and not before DueAt if that is set.
	// The store's clock decides.
	Delay time.Duration
	DueAt time.Time
	// TTL, if set, is how long after it was sent the message may still start.
	TTL time.Duration

	// Record is zero, except in a message that moves here from another store.
	Record
}

// A Receipt says what became of a message that was sent.
type Receipt struct {
	ID        string
	Duplicate bool // dropped, as its [Unique] key is taken; it has no ID
}

// Needs returns the abilities that a store must have to take m.
func (m *Message) Needs() Ability {
	var needs Ability
	if m.Key != "" {
		needs |= Keys
	}
	if m.TTL != 0 {
		needs |= TTL
	}
	return needs
}

// Check reports the first limit that m breaks. A dead letter breaks none: it
// must find a home whatever its bytes are.
func (m *Message) Check() error {
	if err := checkName("queue name", m.Queue); err != nil || m.Origin != "" {
		return err
	}
	for _, check := range []func(*Message) error{checkType, checkBody, checkHeaders, checkKey, checkTimes} {
		if err := check(m); err != nil {
			return err
		}
	}
	return nil
}

func checkType(m *Message) error { return checkName("type", m.Type) }

func checkBody(m *Message) error {
	switch {
	case len(m.Body) > MaxBody:
		return fmt.Errorf("the body is %d bytes, over the limit of 16 MiB: store the data elsewhere and send a reference", len(m.Body))
	case !IsText(m.Body):
		return errors.New("the body is not UTF-8 text, or has a NUL byte: encode binary data as base64")
	}
	return nil
}

func checkHeaders(m *Message) error {
	size := 0
	for name, value := range m.Headers {
		if IsCarried(name) {
			continue
		}
		if size += len(name) + len(value); size > MaxHeaders {
			return errors.New("the headers are over the limit of 64 KiB: put large values in the body")
		}
		if name == "" {
			return errors.New("a header has no name")
		}
		if !IsText([]byte(name)) || !IsText([]byte(value)) {
			return fmt.Errorf("header %.40q is not UTF-8 text, or has a NUL byte", name)
		}
	}
	return nil
}

func checkKey(m *Message) error {
	switch m.KeyMode {
	case Ordered, Latest, Unique:
		return checkName("key", m.Key)
	case "":
		if m.Key == "" {
			return nil
		}
	}
	return fmt.Errorf("unknown key mode %.40q: use ordered, latest or unique", m.KeyMode)
}

func checkTimes(m *Message) error {
	switch {
	case m.Delay < 0:
		return fmt.Errorf("the delay %s is negative", m.Delay)
	case m.TTL < 0:
		return fmt.Errorf("the TTL %s is negative", m.TTL)
	case m.Delay > MaxWait, m.TTL > MaxWait, !m.DueAt.IsZero() && time.Until(m.DueAt) > MaxWait:
		return errors.New("the delay or TTL is over the limit of 100 years")
	}
	return nil
}

func checkName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s is empty", what)
	case len(name) > MaxName && utf8.RuneCountInString(name) > MaxName:
		return fmt.Errorf("the %s %.40q... is over the limit of %d characters", what, name, MaxName)
	case !utf8.ValidString(name) || strings.IndexByte(name, 0) >= 0:
		return fmt.Errorf("the %s %q is not UTF-8 text, or has a NUL byte", what, name)
	}
	return nil
}

// IsText reports whether a SQL text column can hold b.
func IsText(b []byte) bool {
	return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0
}

// CleanText makes s fit for a SQL text column, in at most limit bytes. It cuts
// from the middle, since an error's cause tends to stand at one of its ends.
func CleanText(s string, limit int) string {
	const gap = " [...] "
	s = strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
	if len(s) <= limit {
		return s
	}
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(s[:half]+gap+s[len(s)-half:], "")
}
