// Outside is an application's own worker, built in a module of its own.
package main

import (
	"context"
	"fmt"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/cli"
)

type greet struct{ Name string }

func (greet) MessageType() string { return "greet" }

func main() {
	cli.Main(func(_ context.Context, a *app.App) error {
		messenger.Handle(a.Bus, func(_ context.Context, m greet) error {
			_, err := fmt.Println("hello,", m.Name)
			return err
		})
		return nil
	})
}
