package cafe

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/messenger/messenger"
)

// An act dispatches some messages, and lasts until each is handled or dead.
type act struct {
	title    string
	messages []messenger.Message
	stamps   []messenger.Stamp
}

var story = []act{
	{
		title: "Priority: the chores came first, but coffee overtakes them",
		messages: []messenger.Message{
			Chore{"wipe the tables"}, Chore{"sweep the floor"}, Chore{"wash the cups"},
			Order{Drink: "espresso", Customer: "table 1"}, Order{Drink: "latte", Customer: "table 2"},
		},
	},
	{
		title:    "A delay: this one is wanted in a second, not now",
		messages: []messenger.Message{Order{Drink: "cappuccino", Customer: "table 3"}},
		stamps:   []messenger.Stamp{messenger.Delay(time.Second)},
	},
	{
		title:    "A retry: the machine runs out of beans, and each wait is longer",
		messages: []messenger.Message{Order{Drink: "mocha", Customer: "table 4", Refills: maxRetries}},
	},
	{
		title:    "A dead letter: there is no decaf at all, so the order is kept for a person to look at",
		messages: []messenger.Message{Order{Drink: "decaf", Customer: "table 5", Refills: maxRetries + 1}},
	},
	{
		title: fmt.Sprintf("A recycled worker: it exits at its limit of %d messages, and the supervisor starts another", shift),
		messages: []messenger.Message{
			Order{Drink: "flat white", Customer: "table 6"}, Order{Drink: "americano", Customer: "table 7"},
			Order{Drink: "cortado", Customer: "table 8"}, Order{Drink: "macchiato", Customer: "table 9"},
		},
	},
}

// Play tells the story. It calls hire, which starts the baristas, once the first messages are waiting.
func (c *Cafe) Play(ctx context.Context, bus *messenger.Bus, hire func()) error {
	defer context.AfterFunc(ctx, func() { _ = c.reports.SetReadDeadline(time.Now()) })()
	reports := json.NewDecoder(c.reports)

	c.say("A café with one barista: a supervised worker process that consumes orders, then chores.\n")
	for i, act := range story {
		c.say("\n%d. %s\n", i+1, act.title)
		if _, err := messenger.DispatchAll(ctx, bus, act.messages, act.stamps...); err != nil {
			return err
		}
		for _, message := range act.messages {
			c.tell("dispatched   " + name(message))
		}
		if i == 0 {
			hire()
		}
		if err := c.follow(reports, len(act.messages)); err != nil {
			return err
		}
	}
	return nil
}

// follow tells the baristas' reports until so many messages have reached their end.
func (c *Cafe) follow(reports *json.Decoder, messages int) error {
	for messages > 0 {
		var r report
		if err := reports.Decode(&r); err != nil {
			return fmt.Errorf("listen to the barista: %w", err)
		}
		c.tell(r.Text)
		if r.Kind == messenger.MessageHandled || r.Kind == messenger.MessageDead {
			messages--
		}
	}
	return nil
}

func (c *Cafe) tell(text string) {
	c.say("   %4.1fs  %s\n", time.Since(c.opened).Seconds(), text)
}

func (c *Cafe) say(format string, args ...any) {
	_, _ = fmt.Fprintf(c.out, format, args...)
}
