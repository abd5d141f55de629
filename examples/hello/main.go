// Hello is the README's worker: one Go handler, for the config that `worker init` writes.
package main

import (
	"context"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/cli"
)

type Welcome struct {
	Name string `json:"name"`
}

func (Welcome) MessageType() string { return "user.welcome" }

func main() {
	cli.Main(func(_ context.Context, a *app.App) error {
		messenger.Handle(a.Bus, func(_ context.Context, m Welcome) error {
			a.Logger.Info("welcome", "name", m.Name)
			return nil // an error would be retried
		})
		return nil
	})
}
