// Package cafe is the demo: a café whose coffee orders overtake its chores, and
// whose machine sometimes runs out of beans.
//
// The barista is a real worker process. It reports what happens to it down a
// named pipe, and [Cafe.Play] tells the story from those reports.
package cafe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/messenger/messenger/config"
)

const (
	reportsFile = "reports"
	maxRetries  = 2
	// shift is how many messages a barista takes before the next one does. The
	// story is timed to reach it in its last act.
	shift = 14
)

// Order is a request for a coffee.
type Order struct {
	Drink    string `json:"drink"`
	Customer string `json:"customer"`
	// Refills is how often the machine runs out of beans for it.
	Refills int `json:"refills,omitempty"`
}

// MessageType implements [messenger.Message].
func (Order) MessageType() string { return "coffee.order" }

// Chore is work for when no customer waits.
type Chore struct {
	Task string `json:"task"`
}

// MessageType implements [messenger.Message].
func (Chore) MessageType() string { return "cafe.chore" }

// A Cafe lives in a temporary folder.
type Cafe struct {
	Config *config.Config

	reports *os.File
	out     io.Writer
	opened  time.Time
}

// Open makes a café that tells its story to out. Its transports are at dsn, or
// with none in its SQLite file.
func Open(out io.Writer, dsn string) (*Cafe, error) {
	dir, err := os.MkdirTemp("", "worker-demo-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder that can be written to", err)
	}
	c := &Cafe{Config: newConfig(dir, dsn), out: out, opened: time.Now()}
	path := filepath.Join(dir, reportsFile)
	if err = syscall.Mkfifo(path, 0o600); err == nil {
		c.reports, err = os.OpenFile(path, os.O_RDWR, 0) // as a writer too, so that it outlasts each barista
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make the café's pipe: %w", err), os.RemoveAll(dir))
	}
	return c, nil
}

func newConfig(dir, dsn string) *config.Config {
	return &config.Config{
		Dir:           dir,
		Database:      "sqlite://cafe.db",
		RetryStrategy: config.RetryStrategy{MaxRetries: new(maxRetries), Delay: new(400 * time.Millisecond), Jitter: new(0.0)},
		Transports:    []config.Transport{newTransport("orders", dsn), newTransport("chores", dsn)},
		Routes: []config.Route{
			{Pattern: Order{}.MessageType(), Transports: []string{"orders"}},
			{Pattern: Chore{}.MessageType(), Transports: []string{"chores"}},
		},
		Pools: []config.Pool{{Name: "baristas", Consume: []config.Share{{Transport: "orders"}, {Transport: "chores"}}, Limit: shift}},
	}
}

// newTransport takes a name of the café's own on a broker, which others may be using.
func newTransport(name, dsn string) config.Transport {
	t := config.Transport{Name: name, DSN: dsn}
	switch {
	case strings.HasPrefix(dsn, "amqp"):
		t.Options = map[string]string{"exchange[name]": "cafe-" + name}
	case strings.HasPrefix(dsn, "redis"):
		t.Options = map[string]string{"stream": "cafe-" + name}
	}
	return t
}

// Close removes the café's folder.
func (c *Cafe) Close() error {
	return errors.Join(c.reports.Close(), os.RemoveAll(c.Config.Dir))
}
