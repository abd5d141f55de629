package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/units"
)

// A checkReport describes a valid config. It holds no DSN, URL or argument, as those may be secret.
type checkReport struct {
	Config     string             `json:"config"`
	Database   string             `json:"database"`
	Transports []checkedTransport `json:"transports"`
	Routes     []checkedRoute     `json:"routes"`
	Handlers   []checkedHandler   `json:"handlers"`
	Pools      []checkedPool      `json:"pools"`
	Warnings   []string           `json:"warnings"`
	Symfony    *checkedSymfony    `json:"symfony,omitempty"`
}

type checkedTransport struct {
	Name  string   `json:"name"`
	Store string   `json:"store"`
	Queue string   `json:"queue_name"`
	Rules []string `json:"rules"`
}

type checkedRoute struct {
	Type       string   `json:"type"`
	Transports []string `json:"transports"`
}

type checkedHandler struct {
	Type          string `json:"type"`
	Name          string `json:"name"`
	Runs          string `json:"runs"`
	FromTransport string `json:"from_transport,omitempty"`
}

type checkedPool struct {
	Name string `json:"name"`
	Min  int    `json:"min"`
	Max  int    `json:"max"`
	Runs string `json:"runs"`
}

func newCheckReport(a *app.App) *checkReport {
	c := a.Config
	return &checkReport{
		Config:     c.Path,
		Database:   a.Store.String(),
		Transports: describeEach(c.Transports, func(t config.Transport) checkedTransport { return describeTransport(a, t) }),
		Routes:     describeEach(c.Routes, func(r config.Route) checkedRoute { return checkedRoute{r.Pattern, r.Transports} }),
		Handlers:   describeEach(a.Bus.Handlers(), func(h messenger.HandlerInfo) checkedHandler { return describeHandler(c, h) }),
		Pools:      describeEach(c.Pools, describePool),
		Warnings:   configWarnings(a),
		Symfony:    describeSymfony(a),
	}
}

func describeEach[T, D any](items []T, describe func(T) D) []D {
	described := make([]D, len(items))
	for i, item := range items {
		described[i] = describe(item)
	}
	return described
}

func describeTransport(a *app.App, t config.Transport) checkedTransport {
	c := a.Config
	described := checkedTransport{Name: t.Name, Store: cmp.Or(t.Scheme(), "database"), Queue: cmp.Or(t.Options["queue_name"], t.QueueName)}
	retries := strconv.Itoa(*t.RetryStrategy.MaxRetries)
	if *t.RetryStrategy.MaxRetries == config.Unlimited {
		retries = "unlimited"
	}
	for _, rule := range []struct {
		applies bool
		text    string
	}{
		{t.Scheme() == "sync", "handled at dispatch"},
		{c.IsFailureTransport(t.Name), "holds dead letters"},
		{t.Scheme() != "sync" && t.FailureTransport != t.Name, "max_retries " + retries + " then " + t.FailureTransport},
		{described.Queue != t.Name, "queue_name " + described.Queue},
		{t.Delay > 0, "delay " + units.FormatDuration(t.Delay)},
		{t.TTL > 0, "ttl " + units.FormatDuration(t.TTL)},
		{t.OnExpire != "", "on_expire " + t.OnExpire},
		{t.RateLimit.Limit > 0, fmt.Sprintf("rate_limit %d/%s", t.RateLimit.Limit, units.FormatDuration(t.RateLimit.Interval))},
		{t.MaxConcurrency > 0, fmt.Sprintf("max_concurrency %d", t.MaxConcurrency)},
		{t.KeepHandled > 0, "keep_handled " + units.FormatDuration(t.KeepHandled)},
	} {
		if rule.applies {
			described.Rules = append(described.Rules, rule.text)
		}
	}
	described.Rules = append(described.Rules, sharingRules(a, t)...)
	return described
}

func describeHandler(c *config.Config, info messenger.HandlerInfo) checkedHandler {
	described := checkedHandler{Type: info.Type, Name: info.Name, Runs: "Go", FromTransport: info.FromTransport}
	for _, h := range c.Handlers {
		if h.Type != info.Type || h.Name != info.Name {
			continue
		}
		described.Runs = h.Kind()
		if command := slices.Concat(h.Exec, h.Pipe); len(command) > 0 {
			described.Runs += " " + command[0]
		}
	}
	return described
}

func describePool(p config.Pool) checkedPool {
	described := checkedPool{Name: p.Name, Min: p.Processes.Min, Max: p.Processes.Max}
	if len(p.Command) > 0 {
		described.Runs = "command " + p.Command[0]
	} else {
		described.Runs = strings.Join(app.ConsumeArgs(p), " ")
	}
	return described
}

func (r *checkReport) text(t *table) {
	t.row(r.Config + " is valid. Database: " + r.Database)
	checkSection(t, r.Transports, []string{"TRANSPORT", "STORE", "RULES"}, func(d checkedTransport) []string {
		return []string{d.Name, d.Store, strings.Join(d.Rules, ", ")}
	})
	checkSection(t, r.Routes, []string{"ROUTE", "TO"}, func(d checkedRoute) []string {
		return []string{d.Type, strings.Join(d.Transports, ", ")}
	})
	checkSection(t, r.Handlers, []string{"TYPE", "HANDLER", "RUNS", "FROM"}, func(d checkedHandler) []string {
		return []string{d.Type, d.Name, d.Runs, cmp.Or(d.FromTransport, "any")}
	})
	checkSection(t, r.Pools, []string{"POOL", "PROCESSES", "RUNS"}, func(d checkedPool) []string {
		size := strconv.Itoa(d.Min)
		if d.Max > d.Min {
			size += " to " + strconv.Itoa(d.Max)
		}
		return []string{d.Name, size, d.Runs}
	})
	r.Symfony.text(t)
}

func checkSection[T any](t *table, items []T, heading []string, cells func(T) []string) {
	if len(items) == 0 {
		return
	}
	t.row()
	t.row(heading...)
	for _, item := range items {
		t.row(cells(item)...)
	}
}
