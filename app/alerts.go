package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/alerts"
	"github.com/messenger/messenger/supervisor"
)

type (
	// An Alert tells of dead letters, an old message or a pool that keeps crashing.
	// Its Text is written for a person, and the other fields say the same for a program.
	Alert = alerts.Alert
	// An AlertGroup is the dead letters of an [Alert] that have one type and error.
	AlertGroup = alerts.Group
)

// An AlertOption adjusts what [App.OnAlert] tells of.
type AlertOption func(*alerts.Destination)

// OlderThan also tells of each transport whose oldest due message has waited for d.
func OlderThan(d time.Duration) AlertOption {
	return func(to *alerts.Destination) { to.OlderThan = d }
}

// OnAlert calls tell for dead letters and crashing pools, in one of the consumers
// or supervisors that share the database, and again until it succeeds. Call it
// before they start. Hosts match their functions by the order of these calls.
func (a *App) OnAlert(tell func(context.Context, Alert) error, options ...AlertOption) {
	d := alerts.Destination{DeadLetters: true, CrashLoops: true, Format: alerts.AsJSON}
	d.Handle = func(ctx context.Context, e *messenger.Envelope) error {
		var alert Alert
		if err := json.Unmarshal(e.Received.Body, &alert); err != nil {
			return err
		}
		return tell(ctx, alert)
	}
	for _, option := range options {
		option(&d)
	}
	a.alerting.add("func", d)
}

// alerting is whom an app can tell.
type alerting struct {
	destinations []alerts.Destination
	kinds        map[string]int
	// unresolved is an error only for a process that would send the alerts.
	unresolved error
	unbuilt    bool // the config has alerts, and this program no handlers for them
	crashLoops alerts.CrashLoops
}

// add names a destination by its kind, numbered from the second on. A corrected
// address then keeps the alerts that wait for it.
func (g *alerting) add(kind string, d alerts.Destination) {
	if g.kinds == nil {
		g.kinds = map[string]int{}
	}
	d.Name = kind
	if g.kinds[kind]++; g.kinds[kind] > 1 {
		d.Name = fmt.Sprintf("%s-%d", kind, g.kinds[kind])
	}
	g.destinations = append(g.destinations, d)
}

func (a *App) addAlerts(build HandlerBuilder) error {
	if build == nil {
		a.alerting.unbuilt = len(a.Config.Alerts) > 0
		return nil
	}
	var errs []error
	for _, alert := range a.Config.Alerts {
		if err := alert.Unresolved.Err(); err != nil {
			a.alerting.unresolved = errors.Join(a.alerting.unresolved, err)
			continue
		}
		if alert.Webhook != "" {
			errs = append(errs, a.addAlert(build, alert, "webhook", config.Handler{HTTP: &config.Webhook{URL: alert.Webhook}}, alerts.AsWebhook))
		}
		if alert.Mail != nil {
			errs = append(errs, a.addAlert(build, alert, "mail", config.Handler{Mail: alert.Mail}, alerts.AsMail))
		}
		if len(alert.Exec) > 0 {
			errs = append(errs, a.addAlert(build, alert, "exec", config.Handler{Exec: alert.Exec, Dir: a.Config.Dir}, alerts.AsJSON))
		}
	}
	return errors.Join(errs...)
}

func (a *App) addAlert(build HandlerBuilder, alert config.Alert, kind string, h config.Handler, format alerts.Format) error {
	handler, err := a.buildHandler(build, h, "alerts."+kind)
	if err != nil {
		return err
	}
	a.alerting.add(kind, alerts.Destination{
		DeadLetters: slices.Contains(alert.On, config.DeadLetter), CrashLoops: slices.Contains(alert.On, config.CrashLoop),
		OlderThan: alert.OlderThan, Transport: alert.Transport, Format: format, Handle: handler.Handle,
	})
	return nil
}

// alertJobs is for a supervisor, and for a consumer that has none.
func (a *App) alertJobs() []Job {
	if a.alerting.unbuilt {
		a.Logger.Warn("this program does not send the config's alerts; run `worker supervise` or `worker consume` beside it, or use OnAlert")
	}
	if len(a.alerting.destinations) == 0 {
		return nil
	}
	return []Job{alerts.New(alerts.Options{
		Bus: a.Bus, Store: a.Store, Logger: a.Logger, Destinations: a.alerting.destinations, CrashLoops: &a.alerting.crashLoops,
	}).Run}
}

func (s *Supervisor) crashLoop(_ context.Context, last supervisor.Exit) {
	cause := last.Cause
	if last.Reason != "" {
		cause += ": " + last.Reason
	}
	s.current.Load().alerting.crashLoops.Report(last.Pool, cause)
}
