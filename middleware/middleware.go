// Package middleware holds ready-made middleware that coordinates handlers on
// all hosts through the database.
package middleware

import (
	"fmt"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A KeyFunc names what a message is about. An empty key exempts the message.
type KeyFunc func(*messenger.Envelope) string

// KeyOf makes a [KeyFunc] for messages of type M. It exempts all others.
func KeyOf[M messenger.Message](key func(M) string) KeyFunc {
	return func(e *messenger.Envelope) string {
		if message, ok := e.Message.(M); ok {
			return key(message)
		}
		return ""
	}
}

// scoped joins names so that no two lists give the same text.
func scoped(names ...string) string { return fmt.Sprintf("%q", names) }

// excused keeps an outage from counting against a message.
func excused(e *messenger.Envelope, err error) error {
	if e.Received != nil && sqlqueue.Outage(err) {
		return &messenger.Advice{Kind: messenger.AdvisePostpone, Delay: time.Second, Err: err}
	}
	return err
}
