package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	sqlitePrefix  = "sqlite://"
	maxTransports = 1000
)

// Prepare fills in the defaults, makes paths absolute and validates the result.
// Its error has one line for each [Problem]. Calling it again changes nothing.
func (c *Config) Prepare() error {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return fmt.Errorf("find the config's folder: %w", err)
	}
	c.Dir = dir
	c.FailureTransport = cmp.Or(c.FailureTransport, "failed")
	if _, listed := c.Transport(c.FailureTransport); !listed {
		c.Transports = append(c.Transports, Transport{Name: c.FailureTransport})
	}
	if len(c.Transports) > maxTransports { // the checks between transports grow with the square
		return Problem{c.Path, c.lines["transports"], "transports", fmt.Sprintf("more than the limit of %d; use keys to keep messages apart", maxTransports)}
	}
	c.applyDefaults()
	return c.validate()
}

// Over is s, with base's value for each field that s leaves out.
func (s RetryStrategy) Over(base RetryStrategy) RetryStrategy {
	return RetryStrategy{
		MaxRetries: cmp.Or(s.MaxRetries, base.MaxRetries),
		Delay:      cmp.Or(s.Delay, base.Delay),
		Multiplier: cmp.Or(s.Multiplier, base.Multiplier),
		MaxDelay:   cmp.Or(s.MaxDelay, base.MaxDelay),
		Jitter:     cmp.Or(s.Jitter, base.Jitter),
	}
}

func (c *Config) applyDefaults() {
	c.Database = cmp.Or(strings.TrimSpace(c.Database), sqlitePrefix+"var/messenger.db")
	if path, ok := strings.CutPrefix(c.Database, sqlitePrefix); ok && namesFile(path) {
		c.Database = sqlitePrefix + c.absolute(path)
	}
	c.Lease = cmp.Or(c.Lease, 15*time.Second)
	c.Grace = cmp.Or(c.Grace, 30*time.Second)
	c.RetryStrategy = c.RetryStrategy.Over(RetryStrategy{
		MaxRetries: new(12), Delay: new(time.Second), Multiplier: new(2.0), MaxDelay: new(time.Hour), Jitter: new(0.1),
	})
	c.defaultTransports()
	c.defaultHandlers()
	c.defaultPools()
	c.defaultSchedules()
	if c.HTTP != nil {
		c.HTTP.Listen = cmp.Or(c.HTTP.Listen, "127.0.0.1:8080")
	}
	if c.Symfony != "" {
		c.Symfony = c.absolute(c.Symfony)
	}
}

func namesFile(sqlitePath string) bool {
	return sqlitePath != "" && !strings.Contains(sqlitePath, ":memory:")
}

func (c *Config) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir, path)
}

func (c *Config) defaultTransports() {
	for i := range c.Transports {
		t := &c.Transports[i]
		t.QueueName = cmp.Or(t.QueueName, t.Name)
		t.RetryStrategy = t.RetryStrategy.Over(c.RetryStrategy)
		t.MaxCrashes = cmp.Or(t.MaxCrashes, 3)
		t.Timeout = cmp.Or(t.Timeout, time.Hour)
		t.Serializer = strings.ToLower(t.Serializer)
		if t.RateLimit != (Rate{}) {
			t.RateLimit.Interval = cmp.Or(t.RateLimit.Interval, time.Second)
			t.RateLimit.Burst = cmp.Or(t.RateLimit.Burst, 1)
		}
		if c.IsFailureTransport(t.Name) {
			t.FailureTransport = cmp.Or(t.FailureTransport, t.Name)
		}
		t.FailureTransport = cmp.Or(t.FailureTransport, c.FailureTransport)
	}
}

func (c *Config) defaultHandlers() {
	type group struct{ messageType, kind string }
	unnamed := map[group]int{}
	for i := range c.Handlers {
		h := &c.Handlers[i]
		h.Dir = c.absolute(h.Dir)
		if h.HTTP != nil {
			h.Timeout = cmp.Or(h.Timeout, 30*time.Second)
		}
		if h.Name == "" {
			g := group{h.Type, h.Kind()}
			h.Name = g.kind
			if unnamed[g]++; unnamed[g] > 1 {
				h.Name = fmt.Sprintf("%s-%d", g.kind, unnamed[g])
			}
		}
	}
}

func (c *Config) defaultPools() {
	for i := range c.Pools {
		p := &c.Pools[i]
		p.Dir = c.absolute(p.Dir)
		p.Processes.Min = cmp.Or(p.Processes.Min, 1)
		p.Processes.Max = cmp.Or(p.Processes.Max, p.Processes.Min)
		if len(p.Consume) > 0 {
			p.Concurrency = cmp.Or(p.Concurrency, 1)
			p.Sleep = cmp.Or(p.Sleep, 100*time.Millisecond)
			fillWeights(p.Consume)
		}
	}
}

func fillWeights(shares []Share) {
	if slices.ContainsFunc(shares, func(s Share) bool { return s.Weight > 0 }) {
		for i := range shares {
			shares[i].Weight = cmp.Or(shares[i].Weight, 1)
		}
	}
}

func (c *Config) defaultSchedules() {
	for i := range c.Schedules {
		s := &c.Schedules[i]
		s.Timezone = cmp.Or(s.Timezone, "UTC")
		if len(s.Body) == 0 {
			s.Body = json.RawMessage("{}")
		}
	}
}
