package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// Diagnose lists the server's settings that can lose messages, each with its remedy.
func (s *Store) Diagnose(ctx context.Context) (findings []string, err error) {
	settings, err := s.settings(ctx)
	if err != nil {
		return nil, s.server.explain(err)
	}
	report := func(format string, args ...any) {
		findings = append(findings, "Redis at "+s.server.Address+" "+fmt.Sprintf(format, args...))
	}
	switch appendOnly, sync := settings["appendonly"], settings["appendfsync"]; {
	case appendOnly == "no":
		report("has appendonly off, so a restart loses messages; set appendonly yes and appendfsync always")
	case sync == "":
		report("does not show its settings, so a restart may lose messages; check for appendonly yes and appendfsync always")
	case sync != "always":
		report("has appendfsync %s, so a power cut loses the latest messages; set appendfsync always", sync)
	}
	// The volatile policies evict only keys that expire, and ours do not.
	if policy := settings["maxmemory-policy"]; strings.HasPrefix(policy, "allkeys") && settings["maxmemory"] != "0" {
		report("has maxmemory-policy %s, so it drops whole streams when it is full; set maxmemory-policy noeviction", policy)
	}
	return findings, nil
}

// settings asks INFO for what it can, since hosted servers often forbid CONFIG.
func (s *Store) settings(ctx context.Context) (map[string]string, error) {
	if err := s.client.Ping(ctx).Err(); err != nil {
		return nil, err
	}
	info, err := s.client.InfoMap(ctx).Result()
	if unanswered(err) {
		return nil, err
	}
	sync, err := s.client.ConfigGet(ctx, "appendfsync").Result()
	if unanswered(err) {
		return nil, err
	}
	return map[string]string{
		"appendonly":       map[string]string{"0": "no", "1": "yes"}[info["Persistence"]["aof_enabled"]],
		"appendfsync":      sync["appendfsync"],
		"maxmemory":        info["Memory"]["maxmemory"],
		"maxmemory-policy": info["Memory"]["maxmemory_policy"],
	}, nil
}

// unanswered tells a failed connection from a refusal.
func unanswered(err error) bool {
	_, refused := errors.AsType[goredis.Error](err)
	return err != nil && !refused
}
