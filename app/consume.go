package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/internal/version"
)

// A ConsumeOption adjusts a consumer. Write one of your own to set any other field.
type ConsumeOption func(*consumer.Options)

// Concurrency lets n handlers run at once.
func Concurrency(n int) ConsumeOption {
	return func(o *consumer.Options) { o.Concurrency = n }
}

// Limit stops the consumer after n messages.
func Limit(n int) ConsumeOption {
	return func(o *consumer.Options) { o.Limit = n }
}

// StopWhenEmpty stops the consumer once nothing is due or running.
func StopWhenEmpty() ConsumeOption {
	return func(o *consumer.Options) { o.StopWhenEmpty = true }
}

// Stoppable lets `worker stop-workers` stop the consumer.
func Stoppable() ConsumeOption {
	return func(o *consumer.Options) { o.Worker.Stoppable = true }
}

// Consume handles the messages of the named transports, in priority order or by
// weights such as "high:3". With no names it takes the only transport there is.
//
// It returns when a limit is reached, or when ctx has ended and the running
// handlers have finished or used up the config's grace. It sits out a database's
// outage, and never exits the process.
func (a *App) Consume(ctx context.Context, transports []string, options ...ConsumeOption) (consumer.Result, error) {
	consumed, err := a.Consumed(transports)
	if err != nil {
		return consumer.Result{}, err
	}
	o := consumer.Options{Transports: consumed, Grace: a.Config.Grace, Memory: new(memoryGauge).read, Logger: a.Logger}
	o.Worker.Version = version.String()
	if a.NeedsDatabase() {
		o.Home = a.Store
	}
	for _, option := range options {
		option(&o)
	}
	var alertJobs []Job
	if o.Worker.Pool == "" { // else its supervisor sends them
		if a.alerting.unresolved != nil {
			return consumer.Result{}, a.alerting.unresolved
		}
		alertJobs = a.alertJobs()
	}
	keepUp, err := a.beginUpkeep(ctx)
	if err != nil {
		return consumer.Result{}, err
	}
	defer a.startJobs(ctx, append(alertJobs, keepUp)...)()
	return consumer.Run(ctx, a.Bus, o)
}

// Consumable lists the transports that hold messages, but not the failure transports.
func (a *App) Consumable() (names []string) {
	for _, t := range a.Bus.Transports() {
		if t.Store != nil && !a.Config.IsFailureTransport(t.Name) && !a.Config.IsForPHP(t.Name) {
			names = append(names, t.Name)
		}
	}
	return names
}

// Consumed returns what [App.Consume] would take from, given the same names, or
// why it cannot. It skips sync:// transports, which hold nothing.
func (a *App) Consumed(transports []string) ([]consumer.Transport, error) {
	if len(transports) == 0 {
		return a.onlyTransport()
	}
	shares, err := config.ParseShares(transports)
	if err != nil {
		return nil, err
	}
	var consumed []consumer.Transport
	for _, share := range shares {
		t, ok := a.Bus.Transport(share.Transport)
		if !ok {
			return nil, fmt.Errorf("there is no transport %.60q; %s", share.Transport, suggest.Hint(share.Transport, a.Consumable()))
		}
		if err := a.CheckTransports(t.Name, t.Failure); err != nil {
			return nil, err
		}
		if t.Store != nil {
			consumed = append(consumed, consumer.Transport{Name: t.Name, Weight: share.Weight})
		}
	}
	if len(consumed) == 0 {
		return nil, errors.New("a sync:// transport handles its messages at dispatch, so there is nothing to consume; name another")
	}
	return consumed, nil
}

func (a *App) onlyTransport() ([]consumer.Transport, error) {
	switch names := a.Consumable(); len(names) {
	case 0:
		return nil, errors.New("there is no transport to consume; add one under transports in the config")
	case 1:
		return a.Consumed(names)
	default:
		return nil, fmt.Errorf("there are several transports; name those to consume, the most urgent first: %s", strings.Join(names, " "))
	}
}

// NeedsDatabase is false for an app whose messages all stay within its process.
func (a *App) NeedsDatabase() bool {
	return slices.ContainsFunc(a.Config.Transports, func(t config.Transport) bool {
		return t.Scheme() != syncScheme && t.Scheme() != memoryScheme
	})
}
