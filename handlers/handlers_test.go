package handlers

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
)

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// received is message 7 as a worker takes it from the transport "async".
func received(body string, edits ...func(*transport.Delivery)) *messenger.Envelope {
	d := &transport.Delivery{ID: "7", CreatedAt: time.Unix(1e9, 0), Message: transport.Message{Type: "coffee.order", Body: []byte(body)}}
	for _, edit := range edits {
		edit(d)
	}
	return (&messenger.Transport{Name: "async", Queue: "async"}).Open(d)
}

func secondAttempt(d *transport.Delivery) { d.Failures = 1 }

func sh(script string) Command {
	return Command{Args: []string{"sh", "-c", script}, Logger: slog.New(slog.DiscardHandler)}
}

// verdict says in a word or two what the bus would make of a handler's error.
func verdict(err error) string {
	advice, ok := errors.AsType[*messenger.Advice](err)
	switch {
	case err == nil:
		return "done"
	case !ok:
		return "retry"
	case advice.Kind == messenger.AdviseDead:
		return "permanent"
	}
	return string(advice.Kind) + " " + advice.Delay.String()
}

func expect(t *testing.T, err error, wantVerdict string, wantText ...string) {
	t.Helper()
	if got := verdict(err); got != wantVerdict {
		t.Fatalf("got %s (%v), want %s", got, err, wantVerdict)
	}
	for _, text := range wantText {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error %q lacks %q", err, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// read is empty for a file that is not there yet.
func read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

type logBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func logged(c *Command) *logBuffer {
	log := new(logBuffer)
	c.Logger = slog.New(slog.NewTextHandler(log, nil))
	return log
}

func (l *logBuffer) expect(t *testing.T, text string) {
	t.Helper()
	if !strings.Contains(l.String(), text) {
		t.Errorf("the log lacks %q:\n%.2000s", text, l)
	}
}

func TestStableIDFollowsOneCopyOfOneMessage(t *testing.T) {
	id := stableID(received(`{}`))
	equal(t, "a retry", stableID(received(`{}`, secondAttempt)), id)

	dead := received(`{}`, func(d *transport.Delivery) { d.Origin = "async" })
	dead.Received.Transport.Name = "failed"
	equal(t, "its dead letter", stableID(dead), id)

	sibling := received(`{}`)
	sibling.Received.Transport.Name = "partner"
	atOnce := messenger.Wrap(messenger.Raw{Type: "coffee.order"})
	seen := map[string]bool{id: true}
	for i, other := range []*messenger.Envelope{
		sibling, atOnce, atOnce,
		received(`{}`, func(d *transport.Delivery) { d.ID = "8" }),
		received(`{}`, func(d *transport.Delivery) { d.CreatedAt = d.CreatedAt.Add(time.Millisecond) }),
	} {
		id := stableID(other)
		if seen[id] {
			t.Errorf("message %d shares its id", i)
		}
		seen[id] = true
	}
}
