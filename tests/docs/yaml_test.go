package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/messenger/messenger/config"
)

// ofPrometheus are the top-level keys of its files, which need only be YAML.
var ofPrometheus = []string{"groups", "scrape_configs"}

func TestEveryYAMLBlockLoads(t *testing.T) {
	for name, value := range map[string]string{
		"DATABASE_URL": "postgres://localhost/shop", "SHOP_DATABASE_URL": "postgres://localhost/shop",
		"ALERT_URL": "https://chat.example/hook", "SLACK_URL": "https://chat.example/hook",
		"MAILER_DSN": "smtp://localhost", "HOOK_SECRET": "a", "WORKER_TOKEN": "b", "DISPATCH_TOKEN": "c",
	} {
		t.Setenv(name, value)
	}
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "shop"), os.DirFS("../symfony/shop")))
	check(t, os.Mkdir(filepath.Join(dir, "worker"), 0o755))
	for _, b := range blocksIn(t, "yaml", allPages(t)...) {
		if strings.HasPrefix(b.text, "framework:") { // Symfony's, which the later blocks read
			check(t, os.WriteFile(filepath.Join(dir, "shop/config/packages/messenger.yaml"), []byte(b.text), 0o600))
		} else if err := load(filepath.Join(dir, "worker", "config.yaml"), b.text); err != nil {
			t.Errorf("%s:%d: %v", b.page, b.line, err)
		}
	}
}

// load gives an excerpt the transports and the route that it takes for granted.
func load(path, excerpt string) error {
	var sections map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(excerpt), &sections); err != nil {
		return err
	}
	has := func(key string) bool { return sections[key].Kind != 0 }
	if slices.ContainsFunc(ofPrometheus, has) {
		return nil
	}
	if !has("transports") {
		excerpt += "transports:\n"
	}
	for _, name := range []string{"high", "async", "partner"} {
		if !strings.Contains(excerpt, "\n  "+name+":") {
			excerpt = strings.Replace(excerpt, "transports:\n", fmt.Sprintf("transports:\n  %s: {}\n", name), 1)
		}
	}
	if !has("routing") {
		excerpt += `routing: {"*": async}`
	}
	if err := os.WriteFile(path, []byte(excerpt), 0o600); err != nil {
		return err
	}
	c, err := config.Load(path)
	if err != nil {
		return err
	}
	return c.Check()
}
