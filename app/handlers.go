package app

import (
	"context"
	"errors"
	"io"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/config"
)

// A Handler is a ready-made handler, as those of package handlers are. One that
// is an [io.Closer] is closed with the app.
type Handler interface {
	Handle(ctx context.Context, e *messenger.Envelope) error
}

// A HandlerBuilder makes the handler that a config describes, or says why it
// cannot work. The app applies its name, timeout, retry strategy and transport.
type HandlerBuilder func(a *App, h config.Handler) (Handler, error)

func (a *App) addHandlers(build HandlerBuilder) error {
	if build == nil {
		return nil
	}
	var errs []error
	for _, h := range a.Config.Handlers {
		errs = append(errs, a.addHandler(build, h))
	}
	return errors.Join(errs...)
}

func (a *App) addHandler(build HandlerBuilder, h config.Handler) error {
	if err := h.Unresolved.Err(); err != nil {
		return err
	}
	handler, err := a.buildHandler(build, h, "handlers."+h.Type)
	if err != nil {
		return err
	}
	messenger.HandleRaw(a.Bus, h.Type, handler.Handle, a.handlerOptions(h)...)
	return nil
}

// buildHandler blames a failure on the setting, and has the handler closed with the app.
func (a *App) buildHandler(build HandlerBuilder, h config.Handler, setting string) (Handler, error) {
	handler, err := build(a, h)
	if err != nil {
		return nil, config.Problem{File: a.Config.Path, Setting: setting, Message: err.Error()}
	}
	if closer, ok := handler.(io.Closer); ok {
		a.closers = append(a.closers, closer)
	}
	return handler, nil
}

func (a *App) handlerOptions(h config.Handler) []messenger.HandlerOption {
	options := []messenger.HandlerOption{messenger.Named(h.Name), messenger.FromTransport(h.FromTransport), messenger.Timeout(h.Timeout)}
	if h.RetryStrategy != (config.RetryStrategy{}) {
		options = append(options, messenger.Retry(backoff(h.RetryStrategy.Over(a.inheritedRetries(h)))))
	}
	return options
}

// inheritedRetries is the strategy of the transport that feeds a handler, or of
// the first if several do.
func (a *App) inheritedRetries(h config.Handler) config.RetryStrategy {
	name := h.FromTransport
	if route := a.Bus.Route(h.Type); name == "" && len(route) > 0 {
		name = route[0].Name
	}
	if t, ok := a.Config.Transport(name); ok {
		return t.RetryStrategy
	}
	return a.Config.RetryStrategy
}
