package redis

import (
	"context"
	"fmt"
	"strings"

	redigo "github.com/gomodule/redigo/redis"
)

// Diagnose lists the server's settings that can lose messages, each with its remedy.
func (s *Store) Diagnose(ctx context.Context) (findings []string, err error) {
	settings, err := s.settings(ctx)
	if err != nil {
		return nil, s.client.explain(err)
	}
	report := func(format string, args ...any) {
		findings = append(findings, "Redis at "+s.client.Address+" "+fmt.Sprintf(format, args...))
	}
	switch sync := settings["appendfsync"]; {
	case settings["aof_enabled"] == "0":
		report("has appendonly off, so a restart loses messages; set appendonly yes and appendfsync always")
	case sync == "":
		report("does not show its settings, so a restart may lose messages; check for appendonly yes and appendfsync always")
	case sync != "always":
		report("has appendfsync %s, so a power cut loses the latest messages; set appendfsync always", sync)
	}
	// The volatile policies evict only keys that expire, and ours do not.
	if policy := settings["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys") && settings["maxmemory"] != "0" {
		report("has maxmemory-policy %s, so it drops whole streams when it is full; set maxmemory-policy noeviction", policy)
	}
	return findings, nil
}

// settings asks INFO for what it can, since hosted servers often forbid CONFIG.
func (s *Store) settings(ctx context.Context) (map[string]string, error) {
	if _, err := s.client.do(ctx, "PING"); err != nil {
		return nil, err
	}
	info, err := redigo.String(s.client.do(ctx, "INFO"))
	if unanswered(err) {
		return nil, err
	}
	config, err := redigo.StringMap(s.client.do(ctx, "CONFIG", "GET", "appendfsync"))
	if unanswered(err) {
		return nil, err
	}
	settings := map[string]string{"appendfsync": config["appendfsync"]}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		settings[name] = value
	}
	return settings, nil
}
