package cli

import (
	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/handlers"
)

// buildHandler is the [app.HandlerBuilder] for exec, pipe, http and mail.
func buildHandler(a *app.App, h config.Handler) (app.Handler, error) {
	command := handlers.Command{Env: a.Config.ExtraEnv(h.Env), Dir: h.Dir, Logger: a.Logger}
	switch {
	case h.HTTP != nil: // the bus applies the timeout
		return handlers.NewHTTP(handlers.HTTPOptions{URL: h.HTTP.URL, Secret: h.HTTP.Secret, Timeout: messenger.NoTimeout})
	case h.Mail != nil:
		return handlers.NewMail(handlers.MailOptions{DSN: h.Mail.DSN, From: h.Mail.From, To: h.Mail.To})
	case len(h.Pipe) > 0:
		command.Args = h.Pipe
		pipe := handlers.NewPipe(command, h.Processes)
		return pipe, pipe.Check()
	default:
		command.Args = h.Exec
		exec := handlers.NewExec(command)
		return exec, exec.Check()
	}
}
