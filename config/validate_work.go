package config

import (
	"encoding/json"
	"net/mail"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/messenger/messenger/internal/timing"
)

// This file checks the sections that do something: handlers, pools, schedules and alerts.

func (v *validator) checkHandlers() {
	names := map[string]map[string]bool{}
	for _, h := range v.config.Handlers {
		at := child("handlers", h.Type)
		if names[h.Type] == nil {
			names[h.Type] = map[string]bool{}
			v.checkPattern(at, h.Type)
		}
		if nth := item(at, len(names[h.Type])); len(names[h.Type]) > 0 || v.config.lines[nth] > 0 {
			at = nth
		}
		v.checkUnique(child(at, "name"), h.Name, names[h.Type])
		if len(h.Unresolved) == 0 {
			v.checkHandler(at, h)
		}
	}
}

func (v *validator) checkHandler(at string, h Handler) {
	switch kinds := h.kinds(); {
	case len(kinds) == 0:
		v.fail(at, "has nothing to run; give it exec, pipe, http or mail")
		return
	case len(kinds) > 1:
		v.fail(at, "has %s; make them a list of handlers, each with one", strings.Join(kinds, " and "))
		return
	case h.HTTP != nil:
		v.checkURL(child(child(at, "http"), "url"), h.HTTP.URL)
	case h.Mail != nil:
		v.checkMail(child(at, "mail"), *h.Mail)
		v.refuse(child(at, "mail"), "is only for alerts, as each message names its own recipients; remove it", map[string]bool{"to": len(h.Mail.To) > 0})
	}
	v.checkName(child(at, "name"), h.Name)
	v.refuse(at, "is only for a pipe handler; remove it", map[string]bool{"processes": h.Processes != 0 && len(h.Pipe) == 0})
	notNegative(v, at, map[string]int{"processes": h.Processes})
	v.checkTimeout(at, h.Timeout)
	v.checkRetryStrategy(at, h.RetryStrategy, RetryStrategy{})
	v.checkEnv(child(at, "env"), h.Env)
	if h.FromTransport != "" {
		v.findTransport(child(at, "from_transport"), h.FromTransport)
	}
}

func (v *validator) checkURL(at, address string) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		v.fail(at, "not a web address; write one that starts with https:// or http://")
	}
}

func (v *validator) checkMail(at string, m Mail) {
	if schemeOf(m.DSN) == "" {
		v.fail(child(at, "dsn"), "needs a mail server; write one such as smtp://user:password@host:587")
	}
	if m.From != "" {
		v.checkAddress(child(at, "from"), m.From)
	}
	for _, to := range m.To {
		v.checkAddress(child(at, "to"), to)
	}
}

func (v *validator) checkAddress(at, address string) {
	if _, err := mail.ParseAddress(address); err != nil {
		v.fail(at, "not one mail address; write name@example.com, or Name <name@example.com>")
	}
}

func (v *validator) checkEnv(at string, env map[string]string) {
	for name, value := range env {
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
			v.fail(at, "a variable has no name, an = in its name, or a NUL; write each as `NAME: value`")
			return
		}
	}
}

func (v *validator) checkPools() {
	names := map[string]bool{}
	for _, p := range v.config.Pools {
		at := child("pools", p.Name)
		v.checkWord(at, p.Name)
		v.checkUnique(at, p.Name, names)
		if len(p.Unresolved) == 0 {
			v.checkPoolWork(at, p)
			v.checkPoolLimits(at, p)
		}
	}
}

func (v *validator) checkPoolWork(at string, p Pool) {
	switch {
	case (len(p.Consume) > 0) == (len(p.Command) > 0):
		v.fail(at, "needs either consume, a list of transports, or command, a program to keep running; give it one of the two")
	case len(p.Command) > 0:
		v.refuse(at, "is only for a pool that consumes; pass it to the command as an argument", map[string]bool{
			"concurrency": p.Concurrency != 0, "limit": p.Limit != 0, "failure_limit": p.FailureLimit != 0, "sleep": p.Sleep != 0,
		})
		if p.Processes.Max > p.Processes.Min {
			v.fail(child(at, "processes"), "can be a range only for a pool that consumes, whose wait is known; give a number")
		}
	default:
		v.refuse(at, "is only for a pool with a command; set it on the handler", map[string]bool{
			"env": len(p.Env) > 0, "dir": p.Dir != v.config.Dir,
		})
	}
	v.checkEnv(child(at, "env"), p.Env)
	consumed := map[string]bool{}
	for _, share := range p.Consume {
		v.checkUnique(child(at, "consume"), share.Transport, consumed)
		v.checkQueue(child(at, "consume"), share.Transport)
		notNegative(v, at, map[string]int{"consume": share.Weight})
	}
}

func (v *validator) checkPoolLimits(at string, p Pool) {
	notNegative(v, at, map[string]int{"processes": p.Processes.Min, "concurrency": p.Concurrency, "limit": p.Limit, "failure_limit": p.FailureLimit})
	notNegative(v, at, map[string]time.Duration{"time_limit": p.TimeLimit, "sleep": p.Sleep})
	if p.Processes.Max < p.Processes.Min {
		v.fail(child(at, "processes"), "max is below min; raise it")
	}
	tooSmall := func(size int64) bool { return size != 0 && size < 1<<20 }
	v.refuse(at, "is below 1M, which no process fits in; add a unit, as in 128M", map[string]bool{
		"memory_limit": tooSmall(p.MemoryLimit), "memory_max": tooSmall(p.MemoryMax),
	})
	if !tooSmall(p.MemoryMax) && p.MemoryMax != 0 && p.MemoryMax <= p.MemoryLimit {
		v.fail(child(at, "memory_max"), "would kill a process before memory_limit lets it leave; raise it above memory_limit")
	}
}

func (v *validator) checkSchedules() {
	names := map[string]bool{}
	for _, s := range v.config.Schedules {
		at := child("schedule", s.Name)
		v.checkName(at, s.Name)
		v.checkUnique(at, s.Name, names)
		if len(s.Unresolved) == 0 {
			v.checkTicks(at, s)
			v.checkScheduledMessage(at, s)
		}
	}
}

func (v *validator) checkTicks(at string, s Schedule) {
	notNegative(v, at, map[string]time.Duration{"every": s.Every})
	if _, err := time.LoadLocation(s.Timezone); err != nil {
		v.fail(child(at, "timezone"), "unknown time zone; write a name such as Europe/Amsterdam or UTC, and check that tzdata is installed")
	}
	if (s.Cron != "") == (s.Every != 0) {
		v.fail(at, "needs either cron or every; give it one of the two")
	} else if s.Cron != "" {
		if _, err := timing.Parse(s.Cron, 0, ""); err != nil {
			v.fail(child(at, "cron"), "%v", err)
		}
	}
}

func (v *validator) checkScheduledMessage(at string, s Schedule) {
	if s.Type == "" {
		v.fail(at, "has no type; name the type of message to dispatch")
	} else {
		v.checkName(child(at, "type"), s.Type)
	}
	if !json.Valid(s.Body) {
		v.fail(child(at, "body"), "not JSON; correct it")
	}
	if s.Transport != "" {
		v.checkTarget(child(at, "transport"), s.Transport)
	}
}

func (v *validator) checkAlerts() {
	for i, a := range v.config.Alerts {
		at := item("alerts", i)
		if v.config.lines["alerts"] > 0 && v.config.lines[at] == 0 { // one alert, written without a list
			at = "alerts"
		}
		if len(a.Unresolved) == 0 {
			v.checkAlertEvents(at, a)
			v.checkAlertTargets(at, a)
		}
	}
}

func (v *validator) checkAlertEvents(at string, a Alert) {
	if len(a.On) == 0 {
		v.fail(at, "has no event; add on: %s, %s or %s", DeadLetter, OldMessage, CrashLoop)
	}
	for _, event := range a.On {
		v.checkOneOf(child(at, "on"), string(event), string(DeadLetter), string(OldMessage), string(CrashLoop))
	}
	if !slices.Contains(a.On, OldMessage) {
		v.refuse(at, "is only for on: old_message; remove it", map[string]bool{"older_than": a.OlderThan != 0, "transport": a.Transport != ""})
		return
	}
	if a.OlderThan <= 0 {
		v.fail(at, "old_message needs an age; add one, as in older_than: 10m")
	}
	if a.Transport != "" {
		v.checkQueue(child(at, "transport"), a.Transport)
	}
}

func (v *validator) checkAlertTargets(at string, a Alert) {
	if a.Webhook == "" && a.Mail == nil && len(a.Exec) == 0 {
		v.fail(at, "tells nobody; add webhook, mail or exec")
	}
	if a.Webhook != "" {
		v.checkURL(child(at, "webhook"), a.Webhook)
	}
	if a.Mail != nil {
		v.checkMail(child(at, "mail"), *a.Mail)
		v.refuse(child(at, "mail"), "is missing; add a mail address", map[string]bool{"from": a.Mail.From == "", "to": len(a.Mail.To) == 0})
	}
}
