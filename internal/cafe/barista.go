package cafe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/messenger/messenger"
)

// workTime is slow enough to watch.
const workTime = 200 * time.Millisecond

var errNoBeans = errors.New("out of beans")

// A report is one event, as a barista tells it.
type report struct {
	Kind messenger.EventKind
	Text string
}

// Staff makes a worker process the barista of the café in dir.
func Staff(bus *messenger.Bus, dir string) error {
	// The pipe stays open for the process's life. Without O_NONBLOCK, a barista
	// who came after the café had closed would wait here for ever.
	pipe, err := os.OpenFile(filepath.Join(dir, reportsFile), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("the café is not open: %w", err)
	}
	messenger.Handle(bus, brew)
	messenger.Handle(bus, doChore)
	bus.Observe(func(_ context.Context, event messenger.Event) {
		if text := describe(event); text != "" {
			_ = json.NewEncoder(pipe).Encode(report{event.Kind, text}) // fails only once nobody listens
		}
	})
	return nil
}

func brew(ctx context.Context, order Order) error {
	if messenger.EnvelopeFrom(ctx).Attempt() <= order.Refills {
		return errNoBeans
	}
	time.Sleep(workTime)
	return nil
}

func doChore(context.Context, Chore) error {
	time.Sleep(workTime)
	return nil
}

func describe(event messenger.Event) string {
	switch event.Kind {
	case messenger.WorkerStarted:
		return fmt.Sprintf("a barista starts work (process %d)", os.Getpid())
	case messenger.WorkerStopped:
		return fmt.Sprintf("the barista goes home (process %d)", os.Getpid())
	case messenger.MessageHandled:
		return "handled      " + name(event.Envelope.Message)
	case messenger.MessageFailed:
		text := fmt.Sprintf("failed       %s: %v (attempt %d)", name(event.Envelope.Message), event.Err, event.Envelope.Attempt())
		if event.Delay > 0 {
			text += fmt.Sprintf("; retry in %v", event.Delay)
		}
		return text
	case messenger.MessageDead:
		return "dead letter  " + name(event.Envelope.Message)
	default:
		return ""
	}
}

func name(message messenger.Message) string {
	switch m := message.(type) {
	case Order:
		return m.Drink + " for " + m.Customer
	case Chore:
		return "chore: " + m.Task
	}
	return message.MessageType()
}
