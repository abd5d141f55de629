package alerts

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/messenger/messenger/handlers/email"
	"github.com/messenger/messenger/internal/human"
)

const messageType = "messenger.alert"

// The events, as the config names them.
const (
	deadLetter = "dead_letter"
	oldMessage = "old_message"
	crashLoop  = "crash_loop"
)

// An Alert is news for a person. No field may take a name that Slack reads, such as channel or blocks.
type Alert struct {
	// Event is dead_letter, old_message or crash_loop.
	Event string `json:"event"`
	// Text says it all, with the next step. Its first line is a summary.
	Text     string    `json:"text"`
	At       time.Time `json:"at"`
	Database string    `json:"database"` // without its user and password

	// Count is the dead letters since the last alert, or the messages that are due.
	Count int64 `json:"count,omitempty"`
	// Groups has the commonest of those dead letters.
	Groups []Group `json:"groups,omitempty"`

	Transport     string  `json:"transport,omitempty"`
	OldestSeconds float64 `json:"oldest_seconds,omitempty"`

	Pool  string `json:"pool,omitempty"`
	Host  string `json:"host,omitempty"`
	Cause string `json:"cause,omitempty"`
}

// A Group is dead letters of one type, whose errors differ at most in the words that hold digits.
type Group struct {
	Type  string `json:"type"`
	Count int64  `json:"count"`
	// ID is one of them, and Error its error.
	ID    int64  `json:"id"`
	Error string `json:"error"`
}

// A Format writes an alert as a message's body.
type Format func(Alert) []byte

// AsJSON is for commands and Go functions.
func AsJSON(a Alert) []byte { return encode(a) }

// AsWebhook is [AsJSON] with a text that Slack shows as it is, with no mention, link or markup.
func AsWebhook(a Alert) []byte {
	a.Text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(a.Text)
	return encode(struct {
		Alert
		Markup bool `json:"mrkdwn"`
	}{Alert: a})
}

// AsMail leaves the sender and the recipients to the handler.
func AsMail(a Alert) []byte {
	summary, _, _ := strings.Cut(a.Text, "\n")
	return encode(email.Message{
		Subject: "[worker] " + summary,
		Text:    fmt.Sprintf("%s\n\n%s, %s\n", a.Text, a.Database, a.At.Format("2006-01-02 15:04:05 MST")),
	})
}

// oneLine keeps users' text short, and within its own line of an alert.
func oneLine(text string) string {
	const most = 300
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' })
	return human.Line(strings.Join(words, " "), most)
}
