package config

import (
	"strings"
	"time"

	"github.com/messenger/messenger/internal/units"
)

// This file is the grammar of config.yaml: one table of keys for each section.

var (
	positiveCount    = nonZero(units.ParseCount)
	positiveDuration = nonZero(units.ParseDuration)
	timeoutOrNone    = orWord("none", NoTimeout, positiveDuration)
)

func (c *Config) keys() keys {
	return keys{
		"database":          func(v value) { text(&c.Database)(v.in(&c.DatabaseUnresolved)) },
		"schema":            func(v value) { text(&c.Schema)(v.in(&c.DatabaseUnresolved)) },
		"auto_setup":        func(v value) { parsed(&c.NoAutoSetup, parseIsOff)(v.in(&c.DatabaseUnresolved)) },
		"env_file":          func(value) {}, // read ahead of the rest
		"lease":             parsed(&c.Lease, positiveDuration),
		"grace":             parsed(&c.Grace, positiveDuration),
		"retry_strategy":    c.RetryStrategy.read,
		"failure_transport": text(&c.FailureTransport),
		"transports":        c.readTransports,
		"routing":           c.readRoutes,
		"handlers":          c.readHandlers,
		"pools":             c.readPools,
		"schedule":          c.readSchedules,
		"alerts":            c.readAlerts,
		"http":              c.readHTTP,
		"symfony":           text(&c.Symfony),
	}
}

func parseIsOff(s string) (bool, error) {
	on, err := parseBool(s)
	return !on, err
}

func (s *RetryStrategy) read(v value) {
	if strings.EqualFold(v.node.Value, "unlimited") {
		s.MaxRetries = new(Unlimited)
		return
	}
	v.read(s.keys())
}

func (s *RetryStrategy) keys() keys {
	return keys{
		"max_retries": inheritable(&s.MaxRetries, orWord("unlimited", Unlimited, units.ParseCount)),
		"delay":       inheritable(&s.Delay, units.ParseMilliseconds),
		"multiplier":  inheritable(&s.Multiplier, parseNumber),
		"max_delay":   inheritable(&s.MaxDelay, units.ParseMilliseconds),
		"jitter":      inheritable(&s.Jitter, parseNumber),
	}
}

func (c *Config) readTransports(v value) {
	for _, e := range v.entries() {
		t := Transport{Name: e.key}
		if v := e.in(&t.Unresolved); v.isMap() || v.isNull() {
			v.read(t.keys())
		} else {
			text(&t.DSN)(v)
		}
		c.Transports = append(c.Transports, t)
	}
}

func (t *Transport) keys() keys {
	return keys{
		"dsn":               text(&t.DSN),
		"queue_name":        text(&t.QueueName),
		"retry_strategy":    t.RetryStrategy.read,
		"max_crashes":       parsed(&t.MaxCrashes, positiveCount),
		"timeout":           parsed(&t.Timeout, timeoutOrNone),
		"keep_handled":      parsed(&t.KeepHandled, orWord("off", time.Duration(0), units.ParseDuration)),
		"rate_limit":        t.RateLimit.read,
		"max_concurrency":   parsed(&t.MaxConcurrency, positiveCount),
		"delay":             parsed(&t.Delay, units.ParseDuration),
		"ttl":               parsed(&t.TTL, positiveDuration),
		"on_expire":         text(&t.OnExpire),
		"failure_transport": text(&t.FailureTransport),
		"serializer":        text(&t.Serializer),
		"options":           textMap(&t.Options),
	}
}

func (r *Rate) read(v value) {
	if v.isMap() {
		v.read(r.keys())
	} else {
		parsed(r, parseRate)(v)
	}
}

func (r *Rate) keys() keys {
	return keys{
		"limit":    parsed(&r.Limit, positiveCount),
		"interval": parsed(&r.Interval, positiveDuration),
		"burst":    parsed(&r.Burst, positiveCount),
	}
}

func (c *Config) readRoutes(v value) {
	for _, e := range v.entries() {
		route := Route{Pattern: e.key}
		texts(&route.Transports)(e.value)
		c.Routes = append(c.Routes, route)
	}
}

func (c *Config) readHandlers(v value) {
	for _, e := range v.entries() {
		items := e.items()
		if len(items) == 0 {
			e.fail("has no handler; give it exec, pipe, http or mail, or remove it")
		}
		for _, v := range items {
			h := Handler{Type: e.key}
			var commands commands
			v.in(&h.Unresolved).read(h.keys(&commands))
			commands.finish(v)
			c.Handlers = append(c.Handlers, h)
		}
	}
}

func (h *Handler) keys(commands *commands) keys {
	return keys{
		"exec":           func(v value) { v.inExec = true; commands.into(&h.Exec)(v) },
		"pipe":           commands.into(&h.Pipe),
		"shell":          commands.readShell,
		"http":           func(v value) { h.HTTP = new(Webhook); h.HTTP.read(v) },
		"mail":           func(v value) { h.Mail = new(Mail); v.read(h.Mail.keys()) },
		"name":           text(&h.Name),
		"processes":      parsed(&h.Processes, positiveCount),
		"timeout":        parsed(&h.Timeout, timeoutOrNone),
		"retry_strategy": h.RetryStrategy.read,
		"env":            textMap(&h.Env),
		"dir":            text(&h.Dir),
		"from_transport": text(&h.FromTransport),
	}
}

func (w *Webhook) read(v value) {
	if v.isMap() {
		v.read(w.keys())
	} else {
		text(&w.URL)(v)
	}
}

func (w *Webhook) keys() keys {
	return keys{"url": text(&w.URL), "secret": text(&w.Secret)}
}

func (m *Mail) keys() keys {
	return keys{"dsn": text(&m.DSN), "from": text(&m.From), "to": texts(&m.To)}
}

func (c *Config) readPools(v value) {
	for _, e := range v.entries() {
		p := Pool{Name: e.key}
		var commands commands
		e.in(&p.Unresolved).read(p.keys(&commands))
		commands.finish(e.value)
		c.Pools = append(c.Pools, p)
	}
}

func (p *Pool) keys(commands *commands) keys {
	return keys{
		"consume":       p.readConsume,
		"command":       commands.into(&p.Command),
		"shell":         commands.readShell,
		"env":           textMap(&p.Env),
		"dir":           text(&p.Dir),
		"processes":     p.Processes.read,
		"concurrency":   parsed(&p.Concurrency, positiveCount),
		"limit":         parsed(&p.Limit, units.ParseCount),
		"failure_limit": parsed(&p.FailureLimit, units.ParseCount),
		"memory_limit":  parsed(&p.MemoryLimit, units.ParseSize),
		"memory_max":    parsed(&p.MemoryMax, units.ParseSize),
		"time_limit":    parsed(&p.TimeLimit, units.ParseSeconds),
		"sleep":         parsed(&p.Sleep, nonZero(units.ParseSeconds)),
	}
}

// readConsume takes a list, or one string of words as on the command line.
func (p *Pool) readConsume(v value) {
	var words []string
	for _, element := range v.items() {
		if element.isMap() { // [high: 3], with a space, is a mapping to YAML
			for _, e := range element.entries() {
				if weight, ok := e.text(); ok {
					words = append(words, e.key+":"+weight)
				}
			}
		} else if s, ok := element.text(); ok {
			words = append(words, strings.Fields(strings.ReplaceAll(s, ",", " "))...)
		}
	}
	var err error
	if p.Consume, err = ParseShares(words); err != nil {
		v.fail("%v", err)
	}
}

func (p *Processes) read(v value) {
	if v.isMap() {
		v.read(p.keys())
	} else {
		parsed(&p.Min, positiveCount)(v)
	}
}

func (p *Processes) keys() keys {
	return keys{"min": parsed(&p.Min, positiveCount), "max": parsed(&p.Max, positiveCount)}
}

func (c *Config) readSchedules(v value) {
	for _, e := range v.entries() {
		s := Schedule{Name: e.key}
		e.in(&s.Unresolved).read(s.keys())
		c.Schedules = append(c.Schedules, s)
	}
}

func (s *Schedule) keys() keys {
	return keys{
		"cron":      text(&s.Cron),
		"every":     parsed(&s.Every, positiveDuration),
		"timezone":  text(&s.Timezone),
		"type":      text(&s.Type),
		"body":      func(v value) { s.Body = v.appendJSON(nil) },
		"transport": text(&s.Transport),
	}
}

func (c *Config) readAlerts(v value) {
	for _, v := range v.items() {
		var a Alert
		var commands commands
		v.in(&a.Unresolved).read(a.keys(&commands))
		commands.finish(v)
		c.Alerts = append(c.Alerts, a)
	}
}

func (a *Alert) keys(commands *commands) keys {
	return keys{
		"on":         texts(&a.On),
		"older_than": parsed(&a.OlderThan, positiveDuration),
		"transport":  text(&a.Transport),
		"webhook":    text(&a.Webhook),
		"mail":       func(v value) { a.Mail = new(Mail); v.read(a.Mail.keys()) },
		"exec":       commands.into(&a.Exec),
		"shell":      commands.readShell,
	}
}

func (c *Config) readHTTP(v value) {
	if !v.isNull() {
		c.HTTP = new(HTTP)
		v.in(&c.HTTP.Unresolved).read(c.HTTP.keys())
	}
}

func (h *HTTP) keys() keys {
	return keys{"listen": text(&h.Listen), "token": token(&h.Token), "dispatch_token": token(&h.DispatchToken)}
}

func token(dst *string) reader {
	return func(v value) {
		var ok bool
		if *dst, ok = v.setting(); ok && strings.TrimSpace(*dst) == "" {
			v.fail("is empty; %s", tokenHint)
		}
	}
}
